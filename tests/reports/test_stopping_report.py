from dataclasses import replace

import pytest

from uats_pipeline.project.store.reports import load_stopping
from uats_pipeline.project.store.stamps import Store
from uats_pipeline.reports.stopping.findings import ending_practice


@pytest.fixture
def tables(finished_project):
    return load_stopping(Store(finished_project[0] / "output/answers").open("stopping/rules"))


@pytest.mark.parametrize(("never_stop", "is_useful"), [(0.1, True), (0.92, False)])
def test_a_mean_length_is_quoted_and_a_rule_advised_only_on_evidence(tables, never_stop, is_useful):
    changed = tables.by_confidence.assign(never_stop=never_stop, is_useful=is_useful)
    verdict = ending_practice(replace(tables, by_confidence=changed), None)
    assert ("questions on average" in " ".join(verdict.details)) == is_useful
    assert ("Do not use it" in (verdict.warning or "")) != is_useful


def test_the_figures_at_a_confidence_are_those_of_the_rule_with_it(tables):
    rule, found = tables.log_rules.query("rule == 'confidence' and parameter == 0.8").iloc[0], tables.mastery_at(0.8)
    for name in ("questions", "false_mastery", "false_non_mastery"):
        assert found["figures"][name] == pytest.approx(rule[name])

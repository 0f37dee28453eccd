import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from uats_pipeline.evaluation.methods import RECOMMENDED, REFERENCE
from uats_pipeline.project.store.reports import load_evaluation
from uats_pipeline.project.store.stamps import Store
from uats_pipeline.reports.evaluation.findings import findings


@pytest.fixture
def output(finished_project):
    return finished_project[0] / "output/answers"


def recommended(output, fold):
    candidates = pd.read_parquet(output / f"recommended/fold_{fold}/choice/candidates.parquet")
    return tuple(candidates.query("chosen").iloc[0][["model", "selector"]])


def test_the_recommended_auc_on_the_page_follows_from_stored_predictions(output):
    parts = []
    for fold in range(2):
        model, selector = recommended(output, fold)
        parts.append(pd.read_parquet(output / f"{model}/fold_{fold}/{selector}/predictions.parquet"))
    predictions = pd.concat(parts)
    auc = 100 * roc_auc_score(predictions["correct"], predictions["after_5"])
    assert re.search(rf"Recommended</td>\s*<td[^>]*>{auc:.2f}<", (output / "evaluation.html").read_text())


def test_each_step_of_the_gain_is_the_difference_of_two_methods_stored_predictions(output):
    def auc(method_of):
        paths = [output / "{}/fold_{fold}/{}".format(*method_of(*each), fold=fold) for fold, each in enumerate(chosen)]
        predictions = pd.concat(pd.read_parquet(path / "predictions.parquet") for path in paths)
        return roc_auc_score(predictions["correct"], predictions["after_5"])

    chosen = [recommended(output, fold) for fold in range(2)]
    path = [
        auc(lambda model, selector: ("2pl", "fisher")),
        auc(lambda model, selector: (model, "fisher")),
        auc(lambda model, selector: (model, selector.replace("uats", "uats_untrained"))),
        auc(lambda model, selector: (model, selector)),
    ]
    tables = load_evaluation(Store(output).open("metrics"))
    steps = [tables.curve(method, "auc", baseline)["value"].iloc[5] for _, method, baseline in tables.steps]
    assert np.diff(path).any()
    np.testing.assert_allclose(steps, np.diff(path), atol=1e-9)


def test_the_page_is_whole_self_contained_and_keeps_users_text_as_text(output):
    page = (output / "evaluation.html").read_text()
    for expected in ("UATS before training", "Chosen epoch", "does not describe the release", "utf-8", "&lt;b&gt;B"):
        assert expected in page
    assert "<script" not in page
    assert not re.search(r'(src|href)="(?!#|data:|\w+\.html)', page)
    assert not re.search(r">[^<]*\bnan\b", page)
    assert str(output.parents[1]) not in page
    assert "This data is simulated" not in page


@pytest.mark.parametrize(
    ("match", "least_lead", "words"),
    [
        ((3, 2.5, 4), 0.001, "needs 3.0 questions.* to {} .*50% fewer"),
        ((3, 2.5, 4), -0.001, "no clear saving"),
        ((5, 4, np.inf), 0.001, "no clear saving"),
        ((np.inf,) * 3, -0.1, "does not {}"),
        ((3, np.nan, np.nan), np.nan, "Too few students"),
    ],
)
@pytest.mark.parametrize(("goal", "measure", "task"), [("answers", "auc", "predict"), ("score", "score_error", "tell")])
def test_the_headline_claims_only_what_the_interval_supports(output, goal, measure, task, match, least_lead, words):
    tables = load_evaluation(Store(output).open("metrics"))
    changed = replace(
        tables,
        run=tables.run | {"settings": tables.run["settings"] | {"goal": goal}},
        sections=tables.sections
        | {
            "score": {
                "matches": pd.DataFrame(
                    [(*RECOMMENDED, measure, *match)], columns=tables.sections["score"]["matches"].columns
                )
            }
        },
        differences=tables.differences.assign(
            **{"low": least_lead, "high": 1} if goal == "answers" else {"low": -1, "high": -least_lead}
        ),
        choices=tables.choices.assign(model="mirt"),
    )
    assert re.search(words.format(task), findings(changed).headline)


def test_the_standard_test_is_not_compared_with_itself(output):
    tables = load_evaluation(Store(output).open("metrics"))
    found = findings(replace(tables, choices=tables.choices.query("chosen").assign(**REFERENCE._asdict())))
    assert "(2PL + Fisher) itself" in found.headline
    assert not any(detail.startswith("Against 2PL + Fisher") for detail in found.details)

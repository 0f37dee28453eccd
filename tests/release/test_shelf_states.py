"""Any order of runs, new data, changed settings, promotions, rollbacks and kills."""

import re
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from tests.designs import Exam
from tests.helpers import declare, run_release
from tests.programme import QUICK, cohort_log
from uats_pipeline import UatsError, load_release
from uats_pipeline.commands.releases import make_current, releases
from uats_pipeline.commands.terminal import console
from uats_pipeline.project.folder import Project
from uats_pipeline.project.store.lineage import describe_releases
from uats_pipeline.project.store.stamps import Store
from uats_pipeline.release.shelf import Shelf

EXAM = Exam.draw(np.random.default_rng(0), 20)
BASE = QUICK | {"mastery": {"max_questions": 2}}
NAME = r"(\d{4}-\w{8})"


class Killed(BaseException):
    pass


def cohort(seed, is_damaged=False):
    rng = np.random.default_rng(seed)
    answers = EXAM.answers(rng, rng.normal(size=150))
    return cohort_log(answers != is_damaged, seed)


def printed(command, *arguments):
    with console.capture() as capture:
        command(*arguments)
    return capture.get()


class Releases(RuleBasedStateMachine):
    def __init__(self, start):
        super().__init__()
        self.folder = Path(shutil.copytree(start, tempfile.mkdtemp(), dirs_exist_ok=True))
        self.shelf, self.settings, self.cohorts = Shelf(self.folder / "output/exam"), BASE, 1
        self.expected, self.has_news = self.shelf.current(), False

    def teardown(self):
        shutil.rmtree(self.folder)

    @rule(is_damaged=st.booleans(), renames=st.none() | st.integers(0, 60))
    def run_on_new_data(self, is_damaged, renames):
        self.cohorts, self.has_news = self.cohorts + 1, True
        declare(self.folder, cohort(self.cohorts, is_damaged), **self.settings)
        self.run(renames)

    @rule(change=st.sampled_from([{}, {"test_length": 5}, {"description": "new"}, {"constraints": {"top_k": 2}}]))
    def change_a_setting(self, change):
        before, self.settings = self.settings, BASE | change
        self.has_news |= before | {"description": ""} != self.settings | {"description": ""}
        declare(self.folder, **self.settings)

    @rule(renames=st.none() | st.integers(0, 60))
    def run(self, renames):
        """It is killed before that many files of the release's steps or of the shelf have been put in place."""
        rename, countdown = Path.replace, iter(range(-1 if renames is None else renames, -(10**6), -1))

        def renaming(path, target):
            if {"release", "releases"} & set(target.parts) and next(countdown) == 0:
                raise Killed
            return rename(path, target)

        has_news, is_finished = self.has_news, False
        with suppress(Killed), mock.patch.object(Path, "replace", renaming):
            run_release(self.folder)
            self.has_news, is_finished = False, True
        if (current := self.shelf.current()) != self.expected:
            release, decision = load_release(self.folder / "output/exam"), self.shelf.decision(current)
            assert has_news
            assert release.manifest["parent"] == self.expected
            assert release.manifest["link"]["check"]["passed"]
            assert decision["promoted"] if decision else not is_finished
            self.expected = current
        if is_finished:
            text = " ".join(line for line, _ in describe_releases(Store(self.folder / "output/exam")))
            assert re.findall(rf"Release {NAME} (?:was made current|is current)|current release is {NAME}", text) in (
                [(current, "")],
                [("", current)],
            )

    @rule(place=st.integers(0, 9))
    def promote(self, place):
        self.expected = self.shelf.names()[place % len(self.shelf.names())]
        assert self.expected in printed(make_current, Project(self.folder), "exam", self.expected, "local")

    @rule()
    def roll_back(self):
        with suppress(UatsError):
            text = printed(make_current, Project(self.folder), "exam", None, "local")
            assert self.expected not in text
            (self.expected,) = re.findall(NAME, text)

    @invariant()
    def the_current_release_loads_and_is_listed_as_such(self):
        assert self.shelf.current() == self.expected
        assert load_release(self.folder / "output/exam").start().next_items()
        listing = printed(releases, Project(self.folder), "exam", "local")
        assert re.findall(rf"^ ?{NAME}.*  current ", listing, re.MULTILINE) == [self.expected]


@pytest.mark.slow
def test_the_current_release_always_loads_changes_only_for_a_reason_and_is_named_rightly(tmp_path):
    declare(tmp_path, cohort(1), **BASE)
    run_release(tmp_path)
    run_state_machine_as_test(lambda: Releases(tmp_path), settings=settings(max_examples=8, stateful_step_count=14))

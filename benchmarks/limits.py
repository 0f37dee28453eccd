"""How much a complete form allows: ``python -m benchmarks.limits SOURCE [PASS_MARK]``.

Students are simulated from a `mirt` bank fitted to the source. That very bank then tests them, so its model is exactly
right and its parameters have no error. The reference is a 2PL fitted to other simulated students.
"""

import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import torch

from uats_pipeline import calibrate, read_responses
from uats_pipeline.administration.aim import Aim
from uats_pipeline.administration.interfaces import SelectorContext
from uats_pipeline.administration.loop import AdaptiveTest
from uats_pipeline.evaluation.comparison import questions_to_match
from uats_pipeline.evaluation.decisions import study_decisions
from uats_pipeline.evaluation.intervals import interval
from uats_pipeline.evaluation.lengths import fitted_to, resampled_by_length, table_of_tests
from uats_pipeline.evaluation.scores import ScoredTests, Targets
from uats_pipeline.models.interface import simulated_credit
from uats_pipeline.models.matrix import ResponseMatrix
from uats_pipeline.scoring.full_form import PassMark
from uats_pipeline.selection.at_cut import InformationAtCut
from uats_pipeline.selection.registry import SELECTORS
from uats_pipeline.simulation.replay import Replay
from uats_pipeline.simulation.virtual_students import standard_abilities
from uats_pipeline.stopping import FixedLength

CPU, LENGTH, STUDENTS = torch.device("cpu"), 20, 6000


def cohort(bank, like, key):
    model, items = bank.response_model(), len(bank)
    luck = torch.rand(STUDENTS, items, generator=torch.Generator().manual_seed(key))
    credit = simulated_credit(model, standard_abilities(model, STUDENTS, key), torch.arange(items)[None], luck)
    return replace(
        like,
        student_ids=pd.Index([f"{key}_{number:05}" for number in range(STUDENTS)]),
        offsets=np.arange(STUDENTS + 1) * items,
        item=np.tile(np.arange(items, dtype=np.int32), STUDENTS),
        credit=credit.numpy().ravel(),
    )


def main(source, pass_mark=None):
    log = read_responses(source)
    truth, seconds = (
        calibrate(log, "mirt", dimensions=4, guessing=True),
        log.responses.groupby("item_id")["response_time_s"].mean(),
    )
    training, *tested = (cohort(truth, ResponseMatrix.from_log(log), key) for key in range(3))
    standard, replays = calibrate(training), [Replay(each, None, LENGTH, CPU) for each in tested]

    def table(bank, selector, aim=Aim("score")):
        context = SelectorContext(bank, bank.response_model(), 0, aim)
        mark = PassMark.of(float(pass_mark), bank, context.model) if pass_mark else None
        picks = InformationAtCut(context, mark.ability) if selector == "at_cut" else SELECTORS[selector](context)
        test = AdaptiveTest(context.model, picks, FixedLength(2 * LENGTH))
        validation, tests = (ScoredTests.of([each], test, Targets(bank, CPU)) for each in replays)
        times, mark = seconds.to_numpy()[tests.trace.items], mark and fitted_to(mark, validation)
        rows = table_of_tests(tests, validation, tested[1].student_ids, len(bank), times, mark)
        return rows.assign(may_end=rows["questions"] > 0, stops_at=LENGTH)

    def to_match(ours):
        return questions_to_match(-ours["score_error"], -reference["score_error"][:, : LENGTH + 1])

    fisher, best = table(standard, "fisher"), table(truth, "uats")
    reference = resampled_by_length(fisher, 0)
    print("Questions to match, with the 95% interval:", interval(to_match(resampled_by_length(best, 0))).round(1))
    if seconds.notna().all():
        quick = resampled_by_length(table(truth, "uats", Aim("score", seconds=seconds)), 0)
        minutes = np.interp(to_match(quick)[0], range(2 * LENGTH + 1), quick["minutes"][0])
        print(f"Minutes to match: {minutes / reference['minutes'][0, LENGTH]:.0%}")
    if pass_mark:
        classical = {"at_estimate": fisher, "at_cut": table(standard, "at_cut")}
        print(study_decisions(best, classical, pd.Series(), LENGTH, 0).savings.round(3).to_string())


if __name__ == "__main__":
    main(*sys.argv[1:])

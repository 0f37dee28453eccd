"""Years of retraining on the live test's own sittings: ``python -m benchmarks.retraining STUDENTS [--pooled]``.

With ``--real SOURCE`` in place of a number, one such year on a real exam.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from tests.helpers import declare, run_steps
from tests.programme import Programme, sittings
from uats_pipeline import load_release, read_responses
from uats_pipeline.release.shelf import Shelf

DEFAULTS = {"models": ["2pl", "mirt"], "test_length": None, "uats": {}, "testlets": {}}
_WELL_SEEN = 200


def moves(first: object, last: object, log: pd.DataFrame) -> str:
    before, after = (release.score(read_responses(log), blanks="not shown")["ability"] for release in (first, last))
    return f"mean {(after - before).mean():+.4f}, root mean square {np.sqrt(((after - before) ** 2).mean()):.4f}"


def simulated(folder: Path, students: int, is_pooled: bool, seed: int) -> None:
    years = list(Programme(folder, students, 10, is_pooled, DEFAULTS, seed=seed).run())
    (first, _, form), (last, drifted, _) = years[0], years[-1]
    found, answers_since, errors = set(), pd.Series(dtype=float), []
    for year, (release, moved, log) in enumerate(years[1:], 1):
        found |= set(release.manifest["changes"]["drifted"])
        answers_since = answers_since.add(log["item_id"][log["item_id"].isin(moved)].value_counts(), fill_value=0)
        errors.append(release.manifest["link"]["mean"] - 0.1 * year)
    seen, shelf = set(answers_since.index[answers_since >= _WELL_SEEN]), Shelf(folder / "output/exam")
    print(f"Simulated: {students:,} students a year, {'all years pooled' if is_pooled else 'the new cohort alone'}")
    print(f"  promoted: {sum(shelf.decision(name)['promoted'] for name in shelf.names())} of {len(shelf.names())}")
    print(f"  lengths: { {(kind, each['most']) for r, *_ in years for kind, each in r.manifest['lengths'].items()} }")
    print(f"  live items: {len(first.item_ids)} to {len(last.item_ids)}")
    print(f"  fixed answers to stable items: {moves(first, last, form[~form['item_id'].isin(drifted)])}")
    print(f"  the cohort's mean less the truth: {errors[-1]:+.3f} in year 10, and at most {np.abs(errors).max():.3f}")
    print(
        f"  drifted items found: {len(found & drifted)} of {len(drifted)}, and {len(found & seen)} of the {len(seen)}"
    )
    print(f"  with {_WELL_SEEN} answers since; stable items flagged: {len(found - drifted)}")


def real(folder: Path, source: str) -> None:
    """Half of the students give the first release. The others sit it, with ten items held back as new ones."""
    log = read_responses(source)
    table = log.responses.pivot(index="student_id", columns="item_id", values="correct")
    is_first, new = np.random.default_rng(0).random(len(table)) < 0.5, table.columns[:: len(table.columns) // 10][:10]
    form = log.responses[log.responses["student_id"].isin(table.index[is_first]) & ~log.responses["item_id"].isin(new)]
    log.items[["item_id"]].to_csv(folder / "items.csv", index=False)
    settings = DEFAULTS | {"items": "items.csv", "pretest_items": 4}
    declare(folder, form[["student_id", "item_id", "correct"]], **settings)
    run_steps(folder)
    first = load_release(folder / "output/exam")
    declare(folder, sittings(first, table[~is_first].fillna(0).to_numpy(), "later", list(table.columns)), **settings)
    run_steps(folder)
    shelf = Shelf(folder / "output/exam")
    last = load_release(folder / "output/exam", shelf.names()[-1])
    held_back = log.responses[~log.responses["student_id"].isin(table.index[is_first])]
    whole = first.score(read_responses(held_back))["ability"].mean()
    changes, kept = last.manifest["changes"], form[~form["item_id"].isin(last.manifest["changes"]["drifted"])]
    print(f"{Path(source).name}: {is_first.sum():,} students, then {(~is_first).sum():,} sittings; {first.bank.model}")
    print(f"  promoted: {shelf.decision(shelf.names()[-1])['promoted']}")
    print(f"  lengths: {first.manifest['lengths']} to {last.manifest['lengths']}")
    print(f"  live items: {len(first.item_ids)} to {len(last.item_ids)}; drifted: {len(changes['drifted'])}")
    print(f"  fixed answers to stable items: {moves(first, last, kept)}; to all: {moves(first, last, form)}")
    print(f"  the cohort's mean: {last.manifest['link']['mean']:+.3f}, and {whole:+.3f} from their whole records")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("students", type=int, nargs="?", default=500)
    parser.add_argument("--pooled", action="store_true")
    parser.add_argument("--real")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with TemporaryDirectory() as scratch:
        if options.real:
            real(Path(scratch), options.real)
        else:
            simulated(Path(scratch), options.students, options.pooled, options.seed)

"""Pack the release, shelve it, and make it current if it deserves to be."""

from dataclasses import asdict
from typing import Any

from uats_pipeline.administration.constraints.conditions import column_named
from uats_pipeline.base.checks import Check
from uats_pipeline.base.encoding import Content, encode
from uats_pipeline.errors import UatsError, listed
from uats_pipeline.evaluation.classification import simulated_classification
from uats_pipeline.ingest.log import max_scores
from uats_pipeline.models.registry import MODELS
from uats_pipeline.project.step import step
from uats_pipeline.project.steps.baseline import Baseline, baseline, every_key, release_settings
from uats_pipeline.project.steps.log import log
from uats_pipeline.project.steps.metrics import provenance
from uats_pipeline.project.steps.recipe import recipe
from uats_pipeline.project.steps.release_bank import PRIVATE, release_bank, stored_inventory
from uats_pipeline.project.steps.release_tests import mastery_priors, released_cat, released_panels, released_testlets
from uats_pipeline.project.steps.support import inputs
from uats_pipeline.project.store.lineage import describe_releases, release_is_shelved
from uats_pipeline.project.store.names import BASELINE, BUNDLE
from uats_pipeline.project.store.stamps import Store
from uats_pipeline.project.work import Product, Work
from uats_pipeline.release.bundle import Bundle
from uats_pipeline.release.inventory import LIVE, MISKEYED, PRETEST, RETIRED
from uats_pipeline.release.release import CAT, TESTLETS, Release
from uats_pipeline.release.retraining.changes import changes_from, length_check, scores_check, simulated_lengths
from uats_pipeline.release.retraining.promotion import (
    holdout_metrics,
    in_holdout,
    measures_ability,
    no_worse_on_holdout,
)
from uats_pipeline.release.shelf import Shelf
from uats_pipeline.reports.wording import describe_items
from uats_pipeline.stopping.settings import PASS_MARK

# A change to one of these asks for whatever change of length follows from it.
_LENGTH_KEYS = (
    "test_length",
    "stopping",
    "constraints",
    "mst",
    "testlets",
    "exclude_items",
    "models",
    "selectors",
    "length_target",
    *inputs.AIM,
)


@step(
    BUNDLE,
    after=[
        log(),
        baseline(),
        recipe(),
        release_bank(),
        released_panels(),
        released_cat(),
        released_testlets(),
        mastery_priors(),
    ],
    settings=every_key,
    advice={"promoted": "It keeps the current release's scale, scores and length, and predicts no worse."},
    still_holds=release_is_shelved,
)
def bundle(work: Work) -> Product:
    """One immutable, versioned bundle for live sittings. It becomes current if its checks pass.

    A kill at any point leaves the current release whole, and running again finishes the same one.
    """
    base, shelf, history = Baseline(work), Shelf(work.store.folder), work[release_bank()].record("history")
    facts: dict[str, Any] = provenance(work) | {"seed": work.settings.seed}
    facts["settings"] = release_settings(facts["settings"])
    is_repeat = (
        base.name is not None
        and _is_same_run(facts, base.bundle.manifest)
        and facts["versions"] == base.bundle.manifest["versions"]
    )
    checks: list[Check]
    if is_repeat:
        packed, private, checks = base.bundle, base.private, []
    else:
        packed, checks = _packed(work, base, facts | {key: history[key] for key in ("fixed_form", "link")})
        stored = work[release_bank()]
        files = {name.removeprefix(PRIVATE): stored.raw(name) for name in stored.names if name.startswith(PRIVATE)}
        private = Bundle.of(files, {"continues": history["continues"]})

    with shelf.locked():
        name, decision = _shelve(work, shelf, base, packed, private, checks)
        current = shelf.current()
    if current and not shelf.is_whole(current):
        shelf.bundle(current)
    work.notes["baseline"] = base.record["id"]
    if is_repeat:
        verdict = Check("promoted", True, f"Release {name} is current, and was made from this log and these settings.")
    else:
        verdict = Check("promoted", decision["promoted"], _describe(name, decision, Release(packed), base))
    record = {"name": name, "has_current": current is not None}
    shown = {
        "release_of_these_results": name,
        "holdout": packed.manifest["metrics"],
        "changes": packed.manifest.get("changes"),
    }
    return Product({"release.json": record}, facts=shown, checks=[verdict])


def standing(store: Store) -> Product:
    """Which release is current, as of now: a rollback or a promotion changes that without a run."""
    shelf, passed = Shelf(store.folder), store.open(BUNDLE).stamp["checks"][0]["passed"]
    newest = shelf.names()[-1]
    decision = shelf.decision(newest) or {"promoted": False, "checks": []}
    reasons = " ".join(check["message"] for check in decision["checks"] if not check["passed"])
    facts = {
        "current_release": shelf.current() or "none",
        "newest_release": newest,
        "newest_was_refused": not decision["promoted"],
        "reason_for_refusal": reasons or None,
    }
    message = "\n".join(line for line, _ in describe_releases(store))
    return Product({}, facts=facts, checks=[Check("promoted", passed, message)])


def _is_same_run(ours: dict[str, Any], theirs: dict[str, Any]) -> bool:
    settings = [release_settings(each["settings"]) for each in (ours, theirs)]
    if theirs["format"] == 1:
        # Format 1 wrote 1 where credit_needed was not set.
        settings[0]["credit_needed"] = settings[0]["credit_needed"] or 1.0
    return all(ours.get(key) == theirs.get(key) for key in ("data_hash", "bank_hash")) and settings[0] == settings[1]


def _packed(work: Work, base: Baseline, facts: dict[str, Any]) -> tuple[Bundle, list[Check]]:
    everyone, files = inputs.everyone(work), _files(work)
    holdout, new = everyone.of_rows(in_holdout(everyone)), Release(Bundle.of(files, facts))
    facts |= {
        "baseline": base.record["id"],
        "parent": base.name,
        "default_length": base.record["default_length"],
        "left_out": new.statuses["item_id"][new.statuses["reason"] == MISKEYED].tolist(),
        "metrics": holdout_metrics(new, holdout, base.length),
        "lengths": simulated_lengths(new),
        "changes": None,
    }
    if pass_mark := new.reporting.pass_mark:
        facts["simulated_classification"] = simulated_classification(new.test(), pass_mark, work.settings.seed)
    if "meets_target" in (rule := work[recipe()].record("recipe")["cat"]):
        facts["meets_length_target"] = rule["meets_target"]
    if base.name is None:
        to_the_bank = [Check(**facts["link"]["check"])] if facts["link"] else []
        return Bundle.of(files, facts), [*to_the_bank, measures_ability(new, everyone)]

    current, link = base.release, Check(**facts["link"]["check"])
    lengths = current.manifest.get("lengths") or simulated_lengths(current)
    changes = changes_from(current, new, everyone)
    changes |= {"drifted": facts["link"]["drifted"], "lengths_before": lengths}
    checks = [link]
    # Where the answers do not belong on the scale, that is the cause, and whatever else fails only follows from it.
    if link.passed:
        checks += [
            measures_ability(new, everyone),
            no_worse_on_holdout(new, current, holdout, base.length, changes["drifted"]),
        ]
        if changes["scores"]:
            decides = work.settings.stopping.rule == "confidence" or bool(work.settings.pass_mark)
            checks.append(scores_check(changes["scores"], work.settings.retraining, decides=decides))
        if base.keeps(*_LENGTH_KEYS, *MODELS):
            checks.append(length_check(lengths, facts["lengths"]))
    return Bundle.of(files, facts | {"changes": changes}), checks


def _shelve(
    work: Work, shelf: Shelf, base: Baseline, packed: Bundle, private: Bundle | None, checks: list[Check]
) -> tuple[str, dict[str, Any]]:
    """The release's name and the decision on it. It also puts back whatever has been deleted of the one before."""
    was_lost = shelf.current() is None
    if base.name:
        shelf.put(base.name, base.bundle, base.private)
        if was_lost:
            shelf.promote(base.name)
    name, current = shelf.name_for(packed), shelf.current()
    decision = shelf.decision(name)
    if decision is None and current not in (base.name, name):
        # So that the next run starts from the release that is current now.
        work.store.stamp_path(BASELINE).unlink(missing_ok=True)
        raise UatsError(
            f"Release {current} became current while this run was building on {base.name or 'nothing'}, so no release "
            f"was made, and {current} stays current. Run again to build on it."
        )
    shelf.put(name, packed, private)
    if decision is None:
        checks = checks + (_rollback_checks(shelf, packed) if current not in (None, name) else [])
        decision = {"promoted": all(check.passed for check in checks), "checks": [asdict(check) for check in checks]}
        if decision["promoted"]:
            shelf.promote(name)
        shelf.record_decision(name, decision)
    elif decision["promoted"] and was_lost:
        shelf.promote(name)
    return name, decision


def _rollback_checks(shelf: Shelf, packed: Bundle) -> list[Check]:
    """An upgrade, or another number of threads, makes a release again. That must not undo a rollback."""
    if not shelf.is_current_by_hand():
        return []
    same = [name for name, manifest in shelf.manifests() if _is_same_run(packed.manifest, manifest)]
    withdrawn = [name for name in same if (shelf.decision(name) or {}).get("promoted")]
    if not withdrawn or shelf.current() in same:
        return []
    return [
        Check(
            "was_not_withdrawn",
            False,
            f"It has the log and the settings of {withdrawn[0]}, which was withdrawn by hand.",
        )
    ]


def _describe(name: str, decision: dict[str, Any], release: Release, base: Baseline) -> str:
    reasons = [check["message"] for check in decision["checks"] if not check["passed"]]
    if not decision["promoted"]:
        return " ".join([f"Release {name} was not promoted.", *reasons])
    length, statuses = release.manifest["lengths"][CAT], release.statuses.set_index("item_id")
    asks = f"{length['most']}" if length["mean"] == length["most"] else f"up to {length['most']}"
    lines = [f"Release {name} was made current. Its CAT asks {asks} of {len(release.item_ids):,} live items."]
    lines += _describe_aim(release)
    if changes := release.manifest["changes"]:
        lines += [
            check["message"] for check in decision["checks"] if check["name"] in ("scale_is_linked", "scores_stay")
        ]
        lines += [
            f"{words}: {listed(changes[key])}."
            for key, words in (("added", "Now live"), ("drifted", "Drifted, and calibrated again"))
            if changes[key]
        ]
        was_retired = base.release.statuses["item_id"][base.release.statuses["status"] == RETIRED]
        statuses = statuses.drop(statuses.index[statuses["status"] == RETIRED].intersection(was_retired))
    for status, words in (
        (RETIRED, "Retired, so neither asked nor scored"),
        (PRETEST, "Awaiting pretest, so not scored"),
    ):
        lines += describe_items(statuses["reason"][statuses["status"] == status], words)
    return "\n".join(lines)


def _describe_aim(release: Release) -> list[str]:
    lines, cat, manifest = [], release.plan["adaptive"][CAT], release.manifest
    if manifest.get("meets_length_target") is False:
        lines.append("No length met length_target on validation students, so it is as near as they allow.")
    if passing := cat.get("passing"):
        lines.append(f"The pass mark is {passing['marks']:g} of the full form's {passing['max_marks']:g} marks.")
        if cat["stopping"]["rule"] == PASS_MARK:
            lines[-1] += f" It stops when a pass or a fail is {100 * cat['stopping']['confidence']:g}% probable."
    return lines


def _files(work: Work) -> dict[str, bytes]:
    settings, bank, panels = work.settings, work[release_bank()], work[released_panels()]
    tests = {
        kind: work[training]
        for kind, training in ((CAT, released_cat()), (TESTLETS, released_testlets()))
        if work[training].names
    }
    # Answer keys, and any other column that no constraint needs, stay out.
    inventory = stored_inventory(work)
    named = {"item_id", "skills", "enemies", *settings.constraints.columns}
    wanted = {column_named(name, inventory.items.columns) for name in named}
    items = inventory.items[bank.table("statuses")["status"].isin([LIVE, PRETEST])]
    mastery = {name: getattr(settings.mastery, name) for name in ("cut", "cut_on", "min_questions", "max_questions")}
    plan = panels.record("designs") | {
        "seed": settings.seed,
        "adaptive": {kind: stored.record("test") for kind, stored in tests.items()},
        "constraints": asdict(settings.constraints),
        "mastery": mastery | {"confidence": work[recipe()].record("recipe")["confidence"]},
        "pretest_items": settings.pretest_items,
        "trusts_prior": False,
        "goal": settings.goal,
        "skill_spread": bank.record("history")["skill_spread"],
        "scale": settings.scale and asdict(settings.scale),
    }
    files: dict[str, Content] = {
        "tests.json": plan,
        "items.parquet": items[[name for name in items if name in wanted]].assign(max_score=max_scores(items)),
    }
    if settings.cost == "seconds":
        files["seconds.parquet"] = inventory.seconds[items["item_id"]].rename("seconds").reset_index()
    files |= {f"{kind}.safetensors": stored.raw("weights.safetensors") for kind, stored in tests.items()}
    for stored in (bank, panels, work[mastery_priors()]):
        shipped = (name for name in stored.names if name not in ("history.json", "designs.json"))
        files |= {name: stored.raw(name) for name in shipped if not name.startswith(PRIVATE)}
    return {name: encode(name, content) for name, content in files.items()}

"""Pack the release, shelve it, and make it current if it deserves to be."""

from dataclasses import asdict
from typing import Any

from uats_pipeline.checks import Check
from uats_pipeline.encoding import Content, encode
from uats_pipeline.models.matrix import ResponseMatrix
from uats_pipeline.project import inputs
from uats_pipeline.project import step as names
from uats_pipeline.project.steps.evaluation import provenance
from uats_pipeline.project.steps.release import current_release
from uats_pipeline.project.work import Product, Work
from uats_pipeline.release.bundle import Bundle
from uats_pipeline.release.promotion import holdout_metrics, in_holdout, promotion_checks
from uats_pipeline.release.release import CAT, TESTLETS, Release
from uats_pipeline.release.shelf import Shelf
from uats_pipeline.reports.wording import describe_miskeyed


def bundle(work: Work) -> Product:
    """A kill at any point leaves the current release whole, and running again finishes the same one."""
    everyone, length = inputs.everyone(work), work[names.RECIPE].record("recipe")["test_length"]
    holdout, files = everyone.of_rows(in_holdout(everyone)), _files(work)
    facts: dict[str, Any] = provenance(work) | {"seed": work.settings.seed} | work[names.RELEASE_BANK].record("history")
    del facts["settings"]["preset"]
    metrics = holdout_metrics(Release(Bundle.of(files, facts)), holdout, length)
    packed = Bundle.of(files, facts | {"metrics": metrics})
    shelf = Shelf(work.results.store.folder)
    name = shelf.add(packed)
    if (decision := shelf.decision(name)) is None:
        checks = [] if shelf.current() == name else _checks(work, Release(packed), holdout, length)
        decision = {"promoted": all(check.passed for check in checks), "checks": [asdict(check) for check in checks]}
        if decision["promoted"]:
            shelf.promote(name)
        shelf.record_decision(name, decision)
    reasons = [check["message"] for check in decision["checks"] if check["passed"] == decision["promoted"]]
    outcome = "was made current" if decision["promoted"] else f"was not promoted, and {shelf.current()} stays current"
    if left_out := facts["left_out"]:
        reasons.append(f"{describe_miskeyed(left_out)}, and will be neither asked nor scored.")
    verdict = Check("promoted", decision["promoted"], " ".join([f"Release {name} {outcome}.", *reasons]))
    return Product({"release.json": {"name": name}}, facts={"release": name, "holdout": metrics}, checks=[verdict])


def _checks(work: Work, new: Release, holdout: ResponseMatrix, length: int) -> list[Check]:
    if (current := current_release(work)) is None:
        return []
    return [_scale_check(new, current), *promotion_checks(new, current, holdout, length)]


def _scale_check(new: Release, current: Release) -> Check:
    """A change of settings may reuse the current release's very bank, whose own link no longer matters."""
    if new.manifest["files"]["weights.safetensors"] == current.manifest["files"]["weights.safetensors"]:
        return Check("scale_is_linked", True, "It has the same bank as the release before it.")
    if link := new.manifest["link"]:
        return Check(**link["check"])
    return Check("scale_is_linked", False, "Another run made the first release meanwhile, on a scale of its own.")


def _files(work: Work) -> dict[str, bytes]:
    settings, bank, panels = work.settings, work[names.RELEASE_BANK], work[names.RELEASE_PANELS]
    tests = {
        kind: work[step]
        for kind, step in ((CAT, names.RELEASE_CAT), (TESTLETS, names.RELEASE_TESTLETS))
        if work[step].names
    }
    # Answer keys, and any other column that no constraint needs, stay out.
    wanted = {
        "item_id",
        "skills",
        "enemies",
        *(str(bound.attribute).strip().casefold() for bound in settings.constraints.content),
    }
    items = inputs.stored_bank(work, names.RELEASE_BANK).items
    mastery = {name: getattr(settings.mastery, name) for name in ("cut", "cut_on", "min_questions", "max_questions")}
    plan = panels.record("designs") | {
        "seed": settings.seed,
        "adaptive": {kind: stored.record("test") for kind, stored in tests.items()},
        "constraints": asdict(settings.constraints),
        "mastery": mastery | {"confidence": work[names.RECIPE].record("recipe")["confidence"]},
    }
    files: dict[str, Content] = {
        "tests.json": plan,
        "items.parquet": items[[name for name in items if name.casefold() in wanted]],
    }
    files |= {f"{kind}.safetensors": stored.raw("weights.safetensors") for kind, stored in tests.items()}
    for stored in (bank, panels, work[names.RELEASE_PRIORS]):
        files |= {name: stored.raw(name) for name in stored.names if name not in ("history.json", "designs.json")}
    return {name: encode(name, content) for name, content in files.items()}

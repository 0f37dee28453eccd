"""What a release's tests do, found by giving them to simulated students who answer by its own model."""

from collections import defaultdict

import numpy as np
import pandas as pd
import torch
from scipy.special import ndtri

from uats_pipeline.administration.constraints.blueprint import Blueprint, Bounds
from uats_pipeline.administration.loop import AdaptiveTest
from uats_pipeline.base.hashing import salt
from uats_pipeline.evaluation.multistage import follow_routes
from uats_pipeline.release.release import CAT, MST, Release
from uats_pipeline.simulation.exposure import exposure_statistics, least_cap, with_admission, with_exposure_cap
from uats_pipeline.simulation.traces import Trace
from uats_pipeline.simulation.virtual_students import VirtualStudents, on_items, population, standard_abilities

_KEY = salt("profile", 0)
_STUDENTS, _CELLS = (200, 1000), 2_000_000
_BAND_EDGES = (-1.5, -0.5, 0.5, 1.5)
_CAPS = (0.5, 0.3, 0.2)
_CAP_ROUNDS, _CAP_STUDENTS = (80, 120), 160


def profile(release: Release) -> dict[str, pd.DataFrame]:
    """Tables by name. Each has a `test` column, but for `lengths` and `caps`, which are of the CAT.

    Returns:
        tests: One row per test, with its length, precision and exposure.
        bands: One row per band of true ability, with the bias and the error of the estimate.
        exposure: One row per item that was asked, with the share of students who met it.
        bounds: One row per bound of the blueprint, with the range that the tests achieved.
        routes: One row per panel and route that was taken, with its share of the panel's students.
        lengths: One row per number of questions that every test reached, with the precision by then.
        caps: One row per exposure cap, with the precision under it. A cap of 1 is none.
    """
    count = int(np.clip(_CELLS // len(release.bank), *_STUDENTS))
    blueprint, parts = Blueprint.of(release.bank.items, release.constraints), defaultdict(list)
    for kind in (kind for kind in release.tests if kind != MST):
        test = release.test(kind)
        students = _students(test, len(release.bank), count if kind == CAT else max(count // 2, _STUDENTS[0]))
        trace = Trace.join([batch.take(test) for batch in students])
        truth = torch.cat([batch.truth[:, 0] for batch in students]).numpy()
        tables = {
            "tests": pd.DataFrame([_figures(trace, len(release.bank)) | {"most": test.stopping.max_questions}]),
            "bands": _bands(trace, truth),
            "exposure": _exposure(trace, release.item_ids),
            "bounds": _achieved(trace, blueprint),
        }
        if kind in release.panels and test.stages > 1:
            tables["routes"] = _routes(test, students)
        if kind == CAT:
            tables |= {"lengths": _lengths(trace), "caps": _caps(release, blueprint)}
        for name, table in tables.items():
            parts[name].append(table.assign(test=kind))
    return {name: pd.concat(tables, ignore_index=True) for name, tables in parts.items()}


def _students(test: AdaptiveTest, bank_size: int, count: int) -> list[VirtualStudents]:
    """Their overall abilities are evenly spaced quantiles, which a random draw would only approach."""
    truth = standard_abilities(test.model, count, _KEY)
    truth[:, 0] = torch.from_numpy(ndtri((np.arange(count) + 0.5) / count))
    return list(on_items(test.model, torch.arange(bank_size), truth, _KEY))


def _figures(trace: Trace, bank_size: int) -> dict[str, float]:
    asked, variance = trace.was_asked.sum(1), float(np.mean(trace.standard_error[:, -1] ** 2))
    exposure = exposure_statistics(
        pd.Series(np.nonzero(trace.was_asked)[0]), pd.Series(trace.items[trace.was_asked]), bank_size
    )
    lengths = {"students": len(asked), "questions": asked.mean(), "shortest": asked.min(), "longest": asked.max()}
    return lengths | {"standard_error": variance**0.5, "reliability": 1 - variance} | exposure


def _bands(trace: Trace, truth: np.ndarray) -> pd.DataFrame:
    error, band = trace.ability[:, -1] - truth, np.searchsorted(_BAND_EDGES, truth)
    columns = {"bias": error, "error": error**2, "standard_error": trace.standard_error[:, -1] ** 2}
    table = pd.DataFrame(columns | {"questions": trace.was_asked.sum(1)}, dtype=float).groupby(band).mean()
    table[["error", "standard_error"]] **= 0.5
    return table.assign(low=[np.nan, *_BAND_EDGES], high=[*_BAND_EDGES, np.nan])


def _exposure(trace: Trace, item_ids: list[str]) -> pd.DataFrame:
    shares = np.bincount(trace.items[trace.was_asked], minlength=len(item_ids)) / len(trace.items)
    return pd.DataFrame({"item_id": item_ids, "exposure": shares}).query("exposure > 0")


def _lengths(trace: Trace) -> pd.DataFrame:
    variance = np.mean(trace.standard_error[:, trace.was_asked.all(0)] ** 2, axis=0, dtype=float)
    return pd.DataFrame(
        {"questions": np.arange(len(variance)) + 1, "standard_error": variance**0.5, "reliability": 1 - variance}
    )


def _achieved(trace: Trace, blueprint: Blueprint) -> pd.DataFrame:
    def rows(bounds: Bounds, totals: np.ndarray) -> pd.DataFrame:
        limits = {"subject": pd.array(bounds.subjects, str), "minimum": bounds.minimum, "maximum": bounds.maximum}
        return pd.DataFrame(limits | {"low": totals.min(0), "high": totals.max(0)})

    totals = sum(
        blueprint.bounds.weights[item] * asked[:, None]
        for item, asked in zip(trace.items.T, trace.was_asked.T, strict=True)
    )
    tables = [rows(blueprint.bounds, np.asarray(totals))]
    if sets := blueprint.sets:
        counts = np.zeros((len(trace.items), len(sets) + 1))
        np.add.at(counts, (np.arange(len(counts))[:, None], sets.of[trace.items]), trace.was_asked)
        tables.append(rows(sets.bounds, (counts[:, :-1] > 0) @ sets.bounds.weights))
        if len(sizes := counts[:, :-1][counts[:, :-1] > 0]):
            most = np.where(sets.most[:1] < len(sets.of), sets.most[:1], np.inf)
            tables.append(rows(Bounds(["items of each set"], sizes, sets.least[:1], most), sizes[:, None]))
    return pd.concat(tables, ignore_index=True)


@torch.inference_mode()
def _routes(test: AdaptiveTest, students: list[VirtualStudents]) -> pd.DataFrame:
    routes = pd.concat(follow_routes(test, batch.pool, batch.answer) for batch in students)
    return routes.groupby("panel")["route"].value_counts(normalize=True).rename("share").sort_index().reset_index()


def _caps(release: Release, blueprint: Blueprint) -> pd.DataFrame:
    """The same students sit under every cap, so a few hundred tell the differences well."""
    test, size, own = release.test(), len(release.bank), release.constraints.max_exposure or 1.0
    least, students = least_cap(blueprint, test.stopping.max_questions), _students(test, size, _CAP_STUDENTS)
    free, rows = with_admission(test, None), []
    for cap in sorted({1.0, own, *(cap for cap in _CAPS if cap > least)}, reverse=True):
        capped = test if cap == own else with_exposure_cap(free, cap, size, population(test.model, size), _CAP_ROUNDS)
        figures = _figures(Trace.join([batch.take(capped) for batch in students]), size)
        rows.append({"cap": cap, "is_released": cap == own} | figures)
    return pd.DataFrame(rows)[["cap", "is_released", "questions", "standard_error", "reliability", "overlap"]]

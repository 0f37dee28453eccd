"""A table of item parameters in; a bank out."""

import os
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from uats_pipeline.errors import UatsError, listed
from uats_pipeline.exchange.columns import ParameterColumns
from uats_pipeline.exchange.dialects import GPCM, GRM, SEQUENTIAL, ItemLines, item_lines
from uats_pipeline.exchange.settings import StepModel, require_scaling
from uats_pipeline.ingest.formats.opening import frame_table, open_tables
from uats_pipeline.ingest.layouts.header import HeadedTable, find_header
from uats_pipeline.ingest.layouts.item_table import combine, read_item_table, text_frame
from uats_pipeline.ingest.layouts.names import SUMMARIES, best_columns, plain
from uats_pipeline.ingest.settings import ReadSettings
from uats_pipeline.ingest.sources.workspace import Workspace
from uats_pipeline.models.bank import IMPORTED, Bank
from uats_pipeline.models.interface import Convergence
from uats_pipeline.models.logistic.parameters import model_weights, parameter_table
from uats_pipeline.models.marks.categories import MOST_CATEGORIES, Categories
from uats_pipeline.models.marks.steps import StepEstimates
from uats_pipeline.models.mirt.family import overall_first
from uats_pipeline.models.registry import MAX_DIMENSIONS

type Table = str | os.PathLike[str] | pd.DataFrame
_MOST_ITEMS = 200_000
_MOST_SLOPE = 50
# About what 1,000 answers leave. It decides only how large a change must be to count as drift.
_ASSUMED_ERROR = 0.1
_NOT_ATTRIBUTES = r"(discrimination|difficulty|guessing|step\d+)se|means.*|cov(f?\d+)?|flag|status"


def read_bank(
    source: Table, scaling: float = 1.0, *, items: Table | None = None, partial_credit: StepModel | None = None
) -> Bank:
    """Read item parameters that were estimated elsewhere.

    The table has one row per item, in any layout of `docs/banks.md`: those of R mirt, catR, TestDesign and
    `uats export`, or plain columns such as `a`, `b` and `c`. Items with no ids are numbered from 1. Abilities are taken
    to be standard normal in the population.

    Args:
        source: A file, a URL or a DataFrame. Its columns that are not parameters become the items' attributes.
        scaling: The constant D in ``P = c + (1 - c) / (1 + exp(-D a (ability - b)))``: 1, or 1.702 for parameters in
            the normal metric. The bank's own parameters are always in the logistic metric.
        items: An item table, with any skills, enemies and attributes.
        partial_credit: `gpcm` or `grm`, for a table that does not say which model its steps follow.

    Raises:
        UatsError: If a column could mean two things, or a parameter is missing or impossible.

    Example:
        >>> bank = read_bank("parameters.csv", items="items.csv")
        >>> simulate(bank, abilities=[-1, 0, 1], test_length=30).estimates
    """
    return read_from(Path.cwd(), source, scaling, items, partial_credit)


def read_from(base: Path, source: Table, scaling: float, items: Table | None, partial_credit: str | None) -> Bank:
    """As `read_bank`, with relative paths starting at `base`."""
    require_scaling(scaling)
    if partial_credit not in (None, GPCM, GRM):
        raise UatsError(f"partial_credit is {partial_credit!r}. Use '{GPCM}' or '{GRM}'.")
    with TemporaryDirectory(prefix="uats-") as folder:
        workspace = Workspace(Path(folder), base)
        table, ids = _parameter_columns(_open(source, workspace, "DataFrame"))
        lines = item_lines(table)
        lines = replace(lines, slopes=scaling * lines.slopes, intercepts=scaling * lines.intercepts)
        steps = _checked_steps(table, lines)
        categories, maxima = _categories(table, steps)
        counts = {"responses": table.one("responses"), "proportion_correct": table.one("proportioncorrect")}
        own = table.attributes(_NOT_ATTRIBUTES).assign(item_id=ids)
        described = [find_header(frame_table(own, table.name), ReadSettings().columns)] if len(own.columns) > 1 else []
        described += [] if items is None else [_open(items, workspace, "item DataFrame")]
        item_table = _item_table(described, ids, maxima, steps > 1)
    step_model = _step_model(table, lines, steps > 1, partial_credit)
    bank = _bank(table, lines, categories, step_model, item_table)
    parameters = bank.parameters.assign(**counts, flag=IMPORTED, skills=item_table["skills"])
    return replace(bank, parameters=parameters.fillna({"responses": 0}).astype({"responses": int}), unedited=None)


def _open(source: Table, workspace: Workspace, frame_name: str) -> HeadedTable:
    """The first sheet of a workbook, as in the one that `uats export` writes."""
    settings = ReadSettings()
    if isinstance(source, pd.DataFrame):
        return find_header(frame_table(source, frame_name), settings.columns)
    if not isinstance(source, str | os.PathLike):
        raise UatsError(f"read_bank takes a path, a URL or a DataFrame, not a {type(source).__name__}.")
    files = workspace.gather([os.fspath(source)], [])
    if len(files) != 1:
        raise UatsError(f"A bank is one table, and these are {len(files)}: {listed(each.name for each in files)}.")
    tables = open_tables(files[0], workspace, settings)[0]
    if not tables:
        raise UatsError(f"{files[0].name} has no visible sheet.")
    return find_header(tables[0], settings.columns)


def _parameter_columns(headed: HeadedTable) -> tuple[ParameterColumns, list[str]]:
    if not headed.has_header:
        raise UatsError(f"{headed.name} has no header, so its numbers could be any parameters. Name the columns.")
    cells, names = text_frame(headed), list(headed.names)
    if not 0 < len(cells) <= _MOST_ITEMS:
        raise UatsError(f"{headed.name} has {len(cells):,} items. A bank has from 1 to {_MOST_ITEMS:,}.")
    # R writes row names under an empty heading, which pandas and R itself rename on reading.
    unnamed = [0] if plain(names[0]) in ("", "x", "index", "unnamed0") else []
    named = best_columns("item", names) or [at for at, name in enumerate(names) if plain(name) in ("id", "name")]
    column = next((each for each in [*named, *unnamed] if each in cells), None)
    ids = [str(number + 1) for number in range(len(cells))] if column is None else cells[column].tolist()
    kept = [each for each in cells if each not in (column, *unnamed) and names[each]]
    headings = pd.Index([names[each] for each in kept])
    for repeated in headings[headings.duplicated()]:
        raise UatsError(f"{headed.name} has more than one column named '{repeated}'. Keep one.")
    table = ParameterColumns(headed.name, cells[kept].set_axis(headings, axis=1))
    ids = [each[1:] if each[:2] in ("'=", "'+", "'-", "'@") else each for each in ids]
    table.refuse(np.array(ids) == "", "the item has no id.")
    is_footer = np.logical_and.accumulate([plain(each) in {*SUMMARIES, "sd", "min", "max"} for each in ids[::-1]])
    table.refuse(is_footer[::-1], "this looks like a summary of the items. Delete the row, or rename the item.")
    is_repeat = pd.Index(ids).duplicated()
    table.refuse(is_repeat, f"the item '{ids[is_repeat.argmax()]}' is listed twice. Keep one row.")
    return table, ids


def _checked_steps(table: ParameterColumns, lines: ItemLines) -> np.ndarray:
    """How many steps each item has."""
    has_step, guessing = ~np.isnan(lines.intercepts), lines.guessing
    steps = has_step.sum(1)
    table.refuse(np.isnan(lines.slopes).any(1), "the item has no discrimination.")
    table.refuse(steps == 0, "the item has no difficulty or intercept.")
    table.refuse((has_step[:, 1:] > has_step[:, :-1]).any(1), "a step is missing before the item's last one.")
    table.refuse(steps >= MOST_CATEGORIES, f"an item may have up to {MOST_CATEGORIES - 1} steps.")
    table.refuse(abs(lines.slopes).max(1) > _MOST_SLOPE, f"a slope above {_MOST_SLOPE} is not on the ability scale.")
    table.refuse(
        (guessing < 0) | (guessing >= 1),
        "guessing must be a chance from 0 to below 1. If the column is an intercept or a logit, rename or convert it.",
    )
    table.refuse((steps > 1) & (guessing > 0), "an item with partial credit cannot have guessing.")
    if lines.slopes.shape[1] > MAX_DIMENSIONS:
        raise UatsError(f"{table.name} has more than {MAX_DIMENSIONS} dimensions.")
    return steps


def _step_model(table: ParameterColumns, lines: ItemLines, is_partial: np.ndarray, given: str | None) -> str:
    is_disordered = np.asarray((np.diff(lines.intercepts) >= 0).any(1))
    models = set(lines.step_models[is_partial]) - {""} | {given} - {None}
    if len(models) > 1:
        raise UatsError(
            f"{table.name}: the steps of one bank follow one model, not {listed(sorted(map(str, models)))}."
        )
    if is_partial.any() and not models and not is_disordered.any():
        raise UatsError(
            f"{table.name}: its steps could be those of the generalized partial credit model or of the graded response "
            f"model. Say which: set partial_credit to {GPCM} or {GRM}, or add a column named model."
        )
    model = str(next(iter(models), GPCM))
    table.refuse(is_disordered & (model == GRM), "under the graded response model, each step is harder than the last.")
    if lines.slopes.shape[1] > 1 and is_partial.any() and model != SEQUENTIAL:
        raise UatsError(f"{table.name}: in several dimensions, partial credit must follow the sequential model.")
    return model if is_partial.any() else GPCM


def _categories(table: ParameterColumns, steps: np.ndarray) -> tuple[Categories | None, np.ndarray]:
    """And the maximum marks. A step is worth one mark, unless the table says otherwise, as our own export does."""
    maxima, marks, worth = table.one("maxscore"), table.several(r"mark\d+"), table.several(r"worth\d+")
    maxima = np.where(np.isnan(maxima), steps, maxima)
    table.refuse(maxima <= 0, "max_score must be above 0.")
    is_partial = (steps > 1) | (marks[:, :1] < maxima[:, None]).any(1)
    if not is_partial.any():
        return None, maxima
    most = int(steps.max())
    even: np.ndarray = np.arange(most + 1) / steps[:, None]
    shares, is_step = even.clip(max=1), even[:, :-1] < 1
    floors = np.where(is_step, shares[:, 1:], 2)
    for default, given in ((floors, marks), (shares, worth)):
        given = given[:, : default.shape[1]] / maxima[:, None]
        table.refuse(((given < 0) | (given > 1)).sum(1) > 0, "a step's mark must be from 0 to max_score.")
        np.copyto(default[:, : given.shape[1]], given, where=~np.isnan(given))
    table.refuse((floors <= 1).sum(1) != steps, "the item has more marks than steps.")
    return Categories(torch.tensor(floors).float(), torch.tensor(shares).float()), maxima


def _item_table(tables: list[HeadedTable], ids: list[str], maxima: np.ndarray, has_steps: np.ndarray) -> pd.DataFrame:
    read = [read_item_table(table, ReadSettings()) for table in tables]
    read = [each.for_items(ids, "the bank") if each.by_position else each for each in read]
    for each in (each for each in read if not each.rows["item_id"].isin(ids).any()):
        raise UatsError(f"{each.name} has none of the bank's items, such as '{ids[0]}'. Use the same ids in both.")
    items = combine(read).reindex(pd.Index(ids, name="item_id", dtype=str))
    items = items.assign(skills=items.get("skills"))[["skills", *items.columns.difference(["skills"], sort=False)]]
    for name in items.columns.intersection(["skills", "enemies"]):
        items[name] = [sorted(set(each)) if isinstance(each, list) else [] for each in items[name]]
    if "max_score" in items or has_steps.any() or (maxima != 1).any():
        stated = items.get("max_score", pd.Series(np.nan, items.index)).to_numpy(float)
        for item in np.flatnonzero(has_steps & (abs(stated - maxima) > 0)):
            raise UatsError(
                f"Item '{ids[item]}' is marked out of {stated[item]:g} in the item table, and out of {maxima[item]:g} "
                "by its steps. Correct one of them."
            )
        items["max_score"] = np.where(np.isnan(stated), maxima, stated)
    return items.reset_index()


def _bank(
    table: ParameterColumns, lines: ItemLines, categories: Categories | None, step_model: str, items: pd.DataFrame
) -> Bank:
    dimensions, guessing = lines.slopes.shape[1], np.nan_to_num(lines.guessing)
    intercept, has_guessing = np.nanmean(lines.intercepts, axis=1), bool(guessing.any())
    parameters = torch.tensor(np.c_[lines.slopes, intercept, *[guessing] * has_guessing])
    parameters[:, dimensions + 1 :].logit_(eps=1e-9)
    size, steps = parameters.shape[1], None
    if categories:
        offsets = torch.tensor(lines.intercepts - intercept[:, None])[:, : categories.floors.shape[1]].nan_to_num()
        steps = StepEstimates(categories, offsets, torch.zeros_like(offsets), offsets.new_zeros(*offsets.shape, size))
    structure: dict[str, object] = {}
    if dimensions > 1 or step_model == SEQUENTIAL:
        model, structure = "mirt", {"dimensions": dimensions, "guessing": has_guessing, "residual_sd": None}
        # Our own tables have the overall ability first already.
        if not steps and table.cells.filter(regex=r"^(slope|loading)_\d+$").empty:
            parameters = parameters @ overall_first(parameters.float(), dimensions, None, items).double()
    else:
        is_rasch = np.ptp(lines.slopes) == 0 and len(items) > 1
        model = GRM if step_model == GRM else "3pl" if has_guessing else "1pl" if is_rasch else "2pl"
    unknown: Tensor = torch.full((len(items), size, size), torch.nan, dtype=torch.float64)
    shown = pd.concat([items["item_id"], parameter_table(parameters, unknown, dimensions, steps)], axis=1)
    assumed = (_ASSUMED_ERROR**2 * torch.eye(size)).repeat(len(items), 1, 1)
    weights = model_weights(parameters, dimensions, steps)
    return Bank(model, structure, shown, items, weights, {}, Convergence(1.0, [0.0], [0.0]), covariance=assumed)

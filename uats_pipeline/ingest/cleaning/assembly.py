"""From scored rows to the log, with every row accounted for."""

from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api.types import union_categoricals

from uats_pipeline.ingest import limits
from uats_pipeline.ingest.cleaning.attempts import choose_responses
from uats_pipeline.ingest.cleaning.cells import BLANKS, folded, usual_spellings
from uats_pipeline.ingest.cleaning.rows import REASONS, Fate, SourceRows
from uats_pipeline.ingest.layouts.skills import split_skills
from uats_pipeline.ingest.log import (
    AUDIT_COLUMNS,
    RESPONSE_SCHEMA,
    SET_ASIDE_COLUMNS,
    ResponseLog,
    is_partial,
    no_options,
    reaches,
)
from uats_pipeline.ingest.settings import ReadSettings

_LABELS = ("student", "item", "outcome", "skill", "group", "option", "key")


def assemble(
    parts: list[SourceRows], described: pd.DataFrame, sources: pd.DataFrame, settings: ReadSettings
) -> ResponseLog:
    limits.refuse_past(limits.MAX_ROWS, sum(len(part.frame) for part in parts), "rows", "The source")
    frame = _concatenate(parts)
    kept, fates = choose_responses(frame, settings)
    locate = _Locator(parts, frame)

    credit = frame["credit"].to_numpy()[kept]
    notes = {"partial credit": is_partial(credit)}
    seconds = _kept_numbers(frame, "seconds", kept)
    if "seconds" in frame:
        notes["time empty or unreadable"] = np.isnan(seconds)
        notes["time zero or negative, so dropped"] = seconds <= 0
        notes[f"time above max_time_s ({settings.max_time_s:g}), so dropped"] = seconds > settings.max_time_s
        seconds[(seconds <= 0) | (seconds > settings.max_time_s)] = np.nan
    order = _kept_numbers(frame, "order", kept)
    if "order" in frame:
        notes["order empty or unreadable, so taken as last"] = np.isnan(order)
    for role in ("student", "item"):
        ids = frame[role].array.categories
        if (twins := ids.str.lower().duplicated(keep=False)).any():
            notes[f"{role} ids that differ only in case, kept apart"] = twins[frame[role].array.codes[kept]]

    with ThreadPoolExecutor() as pool:
        ids = pool.map(lambda name: _text(frame[name].array, kept), ("student", "item"))
        marks, options = pool.submit(_marks, frame, kept, credit), pool.submit(_options, frame, kept)
        correct, groups = reaches(credit, settings.credit_needed).view(np.int8), _groups(frame, kept)
    columns = [*ids, correct, seconds, order, groups, *marks.result(), options.result()]
    responses = pd.DataFrame(dict(zip(RESPONSE_SCHEMA.names, columns, strict=True)), copy=False)

    counts = np.bincount(fates[fates != Fate.KEPT], minlength=len(Fate))
    audit = [("read", "", len(frame), ""), ("kept", "", len(kept), "")]
    for fate in (fate for fate in REASONS if counts[fate]):
        kind = "merged" if fate == Fate.MERGED else "set aside"
        audit.append((kind, REASONS[fate], int(counts[fate]), locate.example(np.argmax(fates == fate))))
    audit += [
        ("note", note, flags.sum(), locate.example(kept[flags].min())) for note, flags in notes.items() if flags.any()
    ]
    items = _items(parts, frame, fates, described)
    if "maximum" in frame and (responses["max_score"] != 1).any():
        # So that a later file of these items, which states no maxima, is marked out of the same ones.
        stated = items["item_id"].map(responses.groupby("item_id")["max_score"].max())
        items["max_score"] = stated.fillna(items["max_score"]) if "max_score" in items else stated
    if len(described) and (undescribed := ~items["item_id"].isin(described.index)).any():
        rows = responses["item_id"].isin(items["item_id"][undescribed]).sum()
        audit.append(("note", "item not in the item table", rows, f"item {items['item_id'][undescribed].iloc[0]}"))

    aside = np.flatnonzero(fates > Fate.MERGED)
    return ResponseLog(
        responses,
        items,
        pd.DataFrame(audit, columns=AUDIT_COLUMNS),
        locate.table(aside, fates[aside]),
        sources,
        credit_needed=settings.credit_needed,
    )


class _Locator:
    """Finds a row of the joined frame in its source."""

    def __init__(self, parts: list[SourceRows], frame: pd.DataFrame) -> None:
        self._frame = frame
        self._files = pd.array([part.file for part in parts], dtype=str)
        self._ends = np.cumsum([len(part.frame) for part in parts])

    def example(self, position: np.integer) -> str:
        file = self._files[int(np.searchsorted(self._ends, position, side="right"))]
        return f"{file}, row {self._frame['row'].iloc[position]}"

    def table(self, positions: np.ndarray, fates: np.ndarray) -> pd.DataFrame:
        columns = [
            self._files.take(np.searchsorted(self._ends, positions, side="right")),
            self._frame["row"].to_numpy()[positions].astype(np.int64),
            *(_text(self._frame[name].array, positions) for name in ("student", "item", "outcome")),
            pd.array([REASONS.get(fate, "") for fate in Fate], dtype=str).take(fates),
        ]
        return pd.DataFrame(dict(zip(SET_ASIDE_COLUMNS, columns, strict=True)))


def _concatenate(parts: list[SourceRows]) -> pd.DataFrame:
    frames = [part.frame for part in parts]
    if len(frames) == 1:
        return frames[0]
    columns = {}
    for name in dict.fromkeys(name for frame in frames for name in frame):
        if name in _LABELS:
            pieces = [
                frame[name].array if name in frame else pd.Categorical([""]).repeat(len(frame)) for frame in frames
            ]
            columns[name] = union_categoricals(
                [piece.rename_categories(piece.categories.astype(str)) for piece in pieces],
                sort_categories=True,
            )
        else:
            columns[name] = np.concatenate(
                [frame[name] if name in frame else np.full(len(frame), np.nan) for frame in frames]
            )
    return pd.DataFrame(columns, copy=False)


def _text(column: pd.Categorical, positions: np.ndarray) -> pd.api.extensions.ExtensionArray:
    return pd.array(pa.array(column.categories, pa.large_string()).take(column.codes[positions]), dtype=str)


def _kept_numbers(frame: pd.DataFrame, name: str, kept: np.ndarray) -> np.ndarray:
    return frame[name].to_numpy()[kept] if name in frame else np.full(len(kept), np.nan)


def _marks(frame: pd.DataFrame, kept: np.ndarray, credit: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if "score" not in frame:
        return credit.astype(float), np.ones(len(kept))
    score, maximum = _kept_numbers(frame, "score", kept), np.nan_to_num(_kept_numbers(frame, "maximum", kept), nan=1.0)
    return np.where(np.isnan(score), credit.astype(float).round(6) * maximum, score), maximum


def _options(frame: pd.DataFrame, kept: np.ndarray) -> pd.Categorical:
    if "option" not in frame:
        return no_options(len(kept))
    chosen = frame["option"].array
    codes = chosen.codes[kept]
    used = np.sort(pc.unique(codes).to_numpy())
    used = used[~chosen.categories[used].isin(["", "-"])]
    if len(used) < len(chosen.categories):
        codes = pd.Index(used).get_indexer(range(len(chosen.categories))).astype(codes.dtype)[codes]
    return pd.Categorical.from_codes(codes, chosen.categories[used], validate=False)


def _groups(frame: pd.DataFrame, kept: np.ndarray) -> pd.api.extensions.ExtensionArray:
    if "group" not in frame:
        return pd.array(pa.nulls(len(kept), pa.large_string()), dtype=str)
    group = frame["group"].array
    usual = usual_spellings(Counter(group.value_counts().to_dict()))
    names = pa.array(
        [None if folded(name) in BLANKS - {"none"} else usual[name] for name in group.categories], pa.large_string()
    )
    return pd.array(names.take(group.codes[kept]), dtype=str)


def _items(parts: list[SourceRows], frame: pd.DataFrame, fates: np.ndarray, described: pd.DataFrame) -> pd.DataFrame:
    """Every item that has a response or is in an item table, with the skills that either gives it."""
    item = frame["item"].array
    answered = item.categories[pd.unique(item.codes[fates == Fate.KEPT])]
    # A line with one cell and no responses, in a table of several columns, is a footer.
    is_described = described.map(lambda value: value or None).notna().any(axis=1) | described.columns.empty
    items = described.reindex(answered.union(described.index[is_described]).sort_values().rename("item_id"))

    skills: dict[str, set[str]] = defaultdict(set)
    for part in (part for part in parts if "skill" in part.frame):
        pairs = part.frame.loc[part.frame["fate"] < Fate.NO_STUDENT, ["item", "skill"]].drop_duplicates()
        entries = split_skills(pairs["skill"], part.skill_separator)
        for item_id, cell in zip(pairs["item"], pairs["skill"], strict=True):
            skills[item_id].update(entries[cell])
    for item_id, own in described.get("skills", pd.Series()).dropna().items():
        skills[item_id].update(own)
    items = items.drop(columns="skills", errors="ignore")
    usual = usual_spellings(Counter(skill for own in skills.values() for skill in own))
    lists = [sorted({usual[skill] for skill in skills[item_id]}) for item_id in items.index]
    items.insert(0, "skills", pd.Series(lists, items.index, object))
    if "enemies" in items:
        items["enemies"] = [sorted(set(enemies)) if isinstance(enemies, list) else [] for enemies in items["enemies"]]
    return items.reset_index()

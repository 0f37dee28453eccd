"""What the columns of R mirt, catR, TestDesign and our own export mean, as slopes and intercepts."""

from dataclasses import dataclass

import numpy as np

from uats_pipeline.errors import UatsError, listed
from uats_pipeline.exchange.columns import ParameterColumns
from uats_pipeline.ingest.layouts.names import plain

GPCM, GRM, SEQUENTIAL = "gpcm", "grm", "sequential"
_STEP_MODELS = {
    **dict.fromkeys(["gpcm", "gpc", "pcm", "pc", "rsm", "gpcmirt"], GPCM),
    **dict.fromkeys(["grm", "gr", "graded", "mgrm"], GRM),
    SEQUENTIAL: SEQUENTIAL,
}
_BINARY_MODELS = ("", "rasch", "1pl", "2pl", "3pl", "4pl", "mirt")
_SLOPE, _SLOPES = "a|aj|alpha|alphaj|slope|discrimination|discrim|dscrmn", r"(a|slope)\d+"
_DIFFICULTY, _GUESSING = "b|bj|beta|difficulty|dffclt|lambdaj", "c|g|guess|guessing|gussng|lowerasymptote"
_STEPS = r"(b|step|beta|betaj|delta|deltaj|threshold)\d+"


@dataclass(frozen=True)
class ItemLines:
    """Each step's logit is ``slopes . ability + intercept``. An item that is right or wrong has one step.

    Attributes:
        slopes: (items, dimensions).
        intercepts: (items, steps), NaN where an item has no such step.
        guessing: NaN where there is none.
        step_models: How each item's steps make its marks, or empty text if the table does not say.
    """

    slopes: np.ndarray
    intercepts: np.ndarray
    guessing: np.ndarray
    step_models: np.ndarray


def item_lines(table: ParameterColumns) -> ItemLines:
    cells = table.text("model|itemtype")
    models = np.array([""] * len(table) if cells is None else [plain(cell) for cell in cells])
    is_unknown = ~np.isin(models, [*_STEP_MODELS, *_BINARY_MODELS])
    table.refuse(is_unknown, f"the model '{models[is_unknown.argmax()]}' is not 1PL, 2PL, 3PL, PCM, GPCM or GRM.")
    if table.find(r"par\d+"):
        slopes, intercepts, guessing, implied = *_by_position(table, models), ""
    else:
        slopes, intercepts, implied = _by_name(table)
        guessing, upper = table.one(_GUESSING), table.one("u|upperasymptote")
        table.refuse(upper < 1, "the upper asymptote is below 1, and the four-parameter model is not supported.")
    return ItemLines(slopes, intercepts, guessing, np.array([_STEP_MODELS.get(each, implied) for each in models]))


def _by_position(table: ParameterColumns, models: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """TestDesign's layout, in which each row's model says what its numbers are."""
    table.refuse(models == "", "columns such as PAR1 need a MODEL for each item, such as 3PL or GPC.")
    values = np.pad(table.several(r"par\d+"), ((0, 0), (0, 2)), constant_values=np.nan)
    has_slope, has_guessing = ~np.isin(models, ["rasch", "1pl", "pc", "pcm"]), models == "3pl"
    slope, steps = np.where(has_slope, values[:, 0], 1), np.where(has_slope[:, None], values[:, 1:], values[:, :-1])
    guessing = np.where(has_guessing, steps[:, 1], np.nan)
    table.refuse(has_guessing & np.isnan(guessing), "a 3PL item needs three parameters.")
    steps[has_guessing, 1] = np.nan
    is_binary = np.isin(models, _BINARY_MODELS)
    table.refuse(is_binary & (np.nan_to_num(steps[:, 1:]) != 0).any(1), "it has more parameters than its model.")
    steps[is_binary, 1:] = np.nan
    return slope[:, None], -slope[:, None] * steps, guessing


def _by_name(table: ParameterColumns) -> tuple[np.ndarray, np.ndarray, str]:
    """Slopes, intercepts, and the model of the steps if the columns' names imply one."""
    is_mirt = bool(table.find("a1|g|u"))
    has_difficulties = bool(table.find(f"{_DIFFICULTY}|{_STEPS}"))
    if table.find(r"alpha\d+"):
        raise UatsError(f"{table.name} holds a nominal response model, which is not supported.")
    if not has_difficulties and not table.find(r"intercept\d*") and not is_mirt:
        for column in table.find(r"[cd]\d*"):
            raise UatsError(
                f"{table.name}: the column '{column}' could be an intercept, as in a * ability + {column}, or a "
                f"difficulty, as in a * (ability - {column}). Rename it to intercept or to difficulty, followed by any "
                "step's number. Name a step's difficulty step_1, step_2 and so on."
            )
    if not (has_difficulties or table.find(r"(d|intercept)\d*")):
        raise UatsError(
            f"{table.name} has no item parameters among its columns: {listed(table.cells)}. It needs a, b and any c; "
            "or slope and intercept; or the columns that R mirt, catR or TestDesign write."
        )
    has_slopes = bool(table.find(f"{_SLOPE}|{_SLOPES}"))
    slope, slopes = table.one(_SLOPE), table.several(_SLOPES)
    if slopes.shape[1]:
        table.refuse(abs(slopes[:, 0] - slope) > 0.02, "its two columns for the slope differ. Keep one of the two.")
        first, others = slopes[:, 0], slopes[:, 1:]
        slopes[:, 0], slopes[:, 1:] = np.where(np.isnan(first), slope, first), np.nan_to_num(others)
    else:
        slopes = np.c_[slope if has_slopes else np.ones(len(table)), table.several(r"loading\d+")]
    if not has_difficulties:
        return slopes, *_intercepts(table)
    difficulties, implied = _difficulties(table)
    intercepts = -slopes[:, :1] * difficulties
    if table.find(r"intercept\d*"):
        intercepts = _agreeing(table, _intercepts(table)[0], intercepts)
    upper = table.one("d")
    table.refuse(
        ~np.isnan(upper) & (upper != 1) & (abs(upper - intercepts[:, 0]) > 0.02),
        "beside a difficulty, d is either catR's upper asymptote, which must be 1 because the four-parameter model is "
        "not supported, or the intercept -a * b. Here it is neither. Remove the column if it means something else.",
    )
    return slopes, intercepts, implied


def _difficulties(table: ParameterColumns) -> tuple[np.ndarray, str]:
    if table.find("lambdaj"):
        return table.one("lambdaj")[:, None] + table.several(r"delta\d+"), GPCM
    if table.find("bj") and table.find(r"c\d+"):
        return table.one("bj")[:, None] - table.several(r"c\d+"), GRM
    implied = GPCM if table.find(r"deltaj?\d+") else GRM if table.find(r"betaj\d+") else ""
    if table.find(_DIFFICULTY) and (offsets := table.find(r"(d|tau)\d+")):
        raise UatsError(
            f"{table.name}: programs differ on whether {listed(offsets)} are added to the difficulty or taken from "
            "it. Give each step's own difficulty as step_1, step_2 and so on."
        )
    return _one_or_several(table.one(_DIFFICULTY), table.several(_STEPS)), implied


def _intercepts(table: ParameterColumns) -> tuple[np.ndarray, str]:
    """R mirt's GPCM has running sums from `d0`, and its graded model has one intercept for each step."""
    first, scoring, implied = table.one("d0"), table.several(r"ak\d+"), GRM if table.find(r"d\d+") else ""
    steps, is_summed = table.several(r"(d|intercept)\d+"), ~np.isnan(first)
    table.refuse((abs(scoring - np.arange(scoring.shape[1])) > 0).any(1), "a nominal response model is not supported.")
    if is_summed.any():
        is_graded = ~is_summed & ~np.isnan(steps[:, 1:]).all(1)
        table.refuse(is_graded, "a graded item cannot share a bank with items of the partial credit model.")
        steps[is_summed], implied = np.diff(np.c_[first, steps])[is_summed], GPCM
    return _one_or_several(table.one("d|intercept"), steps), implied


def _one_or_several(single: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """An item that has steps may also have their mean in the single column."""
    steps = np.c_[steps, np.full(len(single), np.nan)]
    has_none = np.isnan(steps).all(1)
    steps[has_none, 0] = single[has_none]
    return steps


def _agreeing(table: ParameterColumns, stated: np.ndarray, implied: np.ndarray) -> np.ndarray:
    """A table that has both forms may have been edited in only one."""
    width = min(stated.shape[1], implied.shape[1])
    differs = abs(stated[:, :width] - implied[:, :width]) > 0.02 * (1 + abs(stated[:, :width]))
    table.refuse(differs.any(1), "the intercept is not minus the slope times the difficulty. Keep one of the two.")
    return stated

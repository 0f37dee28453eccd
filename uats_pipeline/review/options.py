"""Who chose each option of a multiple-choice item, and what that says of its key."""

import numpy as np
import pandas as pd
from scipy import sparse, stats

from uats_pipeline.ingest.cleaning.cells import option
from uats_pipeline.models.matrix import ResponseMatrix
from uats_pipeline.review.item_fit import ItemFit

# Typed answers are endless. The rarer ones count toward the shares, and get no row.
_MOST_OPTIONS = 12
_SIGNIFICANCE, _IF_MISKEYED = 0.002, 0.05


def option_tables(
    responses: ResponseMatrix, chosen: pd.Series | None, rest: np.ndarray, fit: ItemFit
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """One row per option, and one per option and ability band. `chosen` and `rest` are for each response."""
    chosen = pd.Series([], dtype="category") if chosen is None else chosen.astype("category")
    known = np.flatnonzero(chosen.notna())
    # "b" and "B" are one option, under its commoner spelling.
    spellings = chosen.value_counts().index.astype(str)
    merged, _ = pd.factorize(spellings.map(option))
    names = spellings[np.unique(merged, return_index=True)[1]]
    code = merged[spellings.get_indexer(chosen.cat.categories.astype(str))][chosen.cat.codes.to_numpy()[known]]
    item, rest, width = responses.item[known].astype(np.int64), rest[known], max(len(names), 1)
    row, cells = pd.factorize(item * width + code, sort=True)

    owner, counts = cells // width, np.bincount(row)
    answers, total, squares = (np.bincount(item, each)[owner] for each in (None, rest, rest**2.0))
    share, mean = counts / answers, total / answers
    spread = share * (1 - share) * (squares / answers - mean**2)
    correlation = share * (np.bincount(row, rest) / counts - mean) / np.sqrt(np.where(spread > 1e-9, spread, np.nan))
    table = pd.DataFrame({"item_id": responses.item_table["item_id"].array.take(owner), "option": names[cells % width]})
    table = table.assign(
        is_key=np.bincount(row, responses.correct[known]) > counts / 2,
        responses=counts,
        share=share,
        option_rest=correlation,
    )
    is_shown = table["is_key"] | (table["responses"].groupby(owner).rank("first", ascending=False) <= _MOST_OPTIONS)

    by_band = (
        sparse.csr_array((np.ones(len(row)), (row, responses.student[known])), (len(cells), len(fit.bands))) @ fit.bands
    )
    attempts = pd.DataFrame(by_band).groupby(owner).transform("sum").to_numpy()
    of_option, band = np.nonzero((attempts >= 1) & is_shown.to_numpy()[:, None])
    curves = (
        table[["item_id", "option"]]
        .iloc[of_option]
        .assign(
            ability=fit.band_ability[owner[of_option], band],
            attempts=attempts[of_option, band],
            share=by_band[of_option, band] / attempts[of_option, band],
        )
    )
    order = ["item_id", "option"]
    return table[is_shown].sort_values(order, ignore_index=True), curves.sort_values(
        [*order, "ability"], ignore_index=True
    )


def likely_keys(options: pd.DataFrame, miskeyed: pd.Series) -> pd.Series:
    """By `item_id`: the option that abler students clearly favour, where they do not favour the key.

    An item that looks `miskeyed` already needs less evidence.
    """
    answers = (options["responses"] / options["share"]).round()
    correlation = options["option_rest"].clip(-0.999, 0.999)
    p_value = stats.t.sf(correlation * np.sqrt((answers - 2).clip(lower=0) / (1 - correlation**2)), answers - 2)
    of_key = correlation.where(options["is_key"]).groupby(options["item_id"]).transform("max").fillna(0)
    is_miskeyed = options["item_id"].isin(miskeyed)
    is_clear = p_value < np.where(is_miskeyed, _IF_MISKEYED, _SIGNIFICANCE)
    found = options[~options["is_key"] & is_clear & (is_miskeyed | (of_key < correlation / 4))]
    return found.sort_values("option_rest").drop_duplicates("item_id", keep="last").set_index("item_id")["option"]

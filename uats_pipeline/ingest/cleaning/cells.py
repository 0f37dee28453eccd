"""Text cells as labels and scores. Work is done once per distinct value, not once per cell."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

# What programs and people write for "nothing here". As ids, these are ordinary text.
BLANKS = frozenset(["", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", ".", "-", "--", "\u2013", "\u2014"])
_WORDS = {
    **dict.fromkeys(["true", "t", "yes", "y", "correct", "right", "wahr", "vrai", "verdadero", "\u2713"], 1.0),
    **dict.fromkeys(["false", "f", "no", "n", "incorrect", "wrong", "falsch", "faux", "falso", "\u2717"], 0.0),
}
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d{1,2})?")
_MARK_OF_MAXIMUM = re.compile(r"(\S+?) ?/ ?(\d+(?:[.,]\d+)?)")
WORDS_FOR_NOTHING = frozenset(["none", "null", "na", "n/a"])
"""They are answers where a key has them."""
NOT_MARKED = frozenset(["requires grading", "not yet graded", "needs grading"])


def labels(column: pa.ChunkedArray) -> pd.Categorical:
    """The column with its cells trimmed, and its distinct values sorted. An empty cell is ""."""
    is_coded = pa.types.is_dictionary(column.type)
    encoded = (column if is_coded else pc.dictionary_encode(column, null_encoding="encode")).combine_chunks()
    # Two spellings of a space or of an accented letter look the same, so they must not be two students.
    spaced = pc.replace_substring_regex(encoded.dictionary.fill_null(""), r"[\x{0}\x{a0}\x{202f}]", " ")
    tidy = pc.utf8_normalize(pc.utf8_trim_whitespace(spaced), "NFC")
    ranks, values = pd.factorize(tidy.to_pandas(), sort=True)
    small = ranks.astype(np.min_scalar_type(-len(values) - 1))
    return pd.Categorical.from_codes(pa.array(small).take(encoded.indices).to_numpy(), values, validate=False)


def per_value(column: pd.Categorical, function: Callable[[str], Any], dtype: type) -> np.ndarray:
    """`function` of every cell."""
    return np.array([function(value) for value in column.categories], dtype=dtype)[column.codes]


def is_empty(column: pd.Categorical) -> np.ndarray:
    return np.asarray(column == "")


def folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold().replace("\u2212", "-")


def usual_spellings(uses: Counter[str]) -> dict[str, str]:
    """Each name's most used form, among those that differ only in case, width or a final full stop."""
    forms: dict[str, str] = {}
    by_use = sorted(uses, key=lambda name: (-uses[name], name))
    return {name: forms.setdefault(folded(name).removesuffix("."), name) for name in by_use}


def number(text: str) -> float:
    """A small number, with a decimal point or comma. NaN for anything else."""
    text = folded(text)
    return float(text.replace(",", ".")) if _NUMBER.fullmatch(text) else math.nan


def mark_and_maximum(text: str) -> tuple[float, float]:
    """Of a cell such as `1` or `0.50 / 2`. Each is NaN if the cell does not state it."""
    if "/" in text and (both := _MARK_OF_MAXIMUM.fullmatch(text)):
        return number(both[1]), number(both[2])
    return number(text), math.nan


def option(text: str) -> str:
    """`b`, `B.` and `(B)` are one option, and so are `T` and `True`."""
    spelled = canonical(re.sub(r"^\(?([A-Za-z])[.)]$", r"\1", " ".join(text.split())))
    return {"true": "t", "false": "f"}.get(spelled, spelled)


def verdict(text: str) -> float:
    """1 for a word that means right, 0 for one that means wrong, otherwise NaN."""
    return _WORDS.get(folded(text).removesuffix("."), math.nan)


def is_score(text: str, maximum: float = 1.0) -> bool:
    return 0 <= number(text) <= maximum or verdict(text) >= 0


def canonical(text: str) -> str:
    """One spelling for an answer or a code: `b` is `B`, and `9.0` is `9`."""
    value = number(text)
    return folded(text) if math.isnan(value) else f"{value:.15g}"


def blank_test(missing_codes: Iterable[str]) -> Callable[[str], bool]:
    blanks = BLANKS | {canonical(code) for code in missing_codes}
    return lambda text: canonical(text.partition(" / ")[0] if text.startswith("-") else text) in blanks

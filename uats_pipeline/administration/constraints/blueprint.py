"""A test's constraints as arrays over one bank: the one definition that CATs, testlets, panels and forms obey."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from uats_pipeline.administration.constraints.conditions import Attributes, describe
from uats_pipeline.administration.constraints.settings import ConstraintSettings, ContentBound, ItemSets, amount
from uats_pipeline.errors import UatsError, listed

TOLERANCE = 1e-6
_MOST_BOUNDS = 2000


@dataclass(frozen=True)
class Bounds:
    """Limits on totals. `weights` (items or groups, bounds) is what each adds to them."""

    subjects: list[str]
    weights: np.ndarray
    minimum: np.ndarray
    maximum: np.ndarray

    @classmethod
    def of(cls, attributes: Attributes, bounds: Sequence[ContentBound]) -> "Bounds":
        single = [each for bound in bounds for each in _for_each_value(attributes, bound)]
        if len(single) > _MOST_BOUNDS:
            raise UatsError(f"The blueprint has {len(single):,} bounds, which is past the limit of {_MOST_BOUNDS:,}.")
        weights = np.array([_weights(attributes, bound) for bound in single], dtype=float).reshape(-1, len(attributes))
        minimum = np.array([-np.inf if bound.min is None else bound.min for bound in single], dtype=float)
        maximum = np.array([np.inf if bound.max is None else bound.max for bound in single], dtype=float)
        return cls([bound.subject for bound in single], weights.T, minimum, maximum)

    def __len__(self) -> int:
        return len(self.subjects)

    @cached_property
    def is_count(self) -> np.ndarray:
        return np.asarray(np.isin(self.weights, (0, 1)).all(0))

    @property
    def names(self) -> list[str]:
        limits = zip(self.subjects, self.minimum, self.maximum, strict=True)
        return [
            f"{amount(low, high)} {'for' if what.startswith('the sum') else 'of'} {what}" for what, low, high in limits
        ]

    def are_met_by(self, totals: np.ndarray) -> np.ndarray:
        return ((totals >= self.minimum - TOLERANCE) & (totals <= self.maximum + TOLERANCE)).all(-1)


@dataclass(frozen=True)
class Groups:
    """Items that come together: a test has none of a group, or from its `least` to its `most`.

    Attributes:
        of: Each item's group. The number of groups stands for none.
        bounds: On the groups that a test uses.
    """

    subject: str
    of: np.ndarray
    least: np.ndarray
    most: np.ndarray
    bounds: Bounds

    def __len__(self) -> int:
        return len(self.least)


@dataclass(frozen=True, eq=False)
class Blueprint:
    """Attributes:
    enemy_pairs: Bank indices, each pair once, (pairs, 2).
    allowed: False for the items that are excluded.
    sets: Their items are asked one after another.
    bundles: The lists of `all_or_none`.
    rank: No item may follow one of a higher rank.
    """

    bounds: Bounds
    enemy_pairs: np.ndarray
    allowed: np.ndarray
    sets: Groups | None = None
    bundles: Groups | None = None
    rank: np.ndarray | None = None

    @classmethod
    def of(cls, items: pd.DataFrame, settings: ConstraintSettings) -> "Blueprint":
        """`items` is a bank's item table. An enemy that is not in the bank can never be asked, and is ignored."""
        attributes = Attributes(items)
        included = [ContentBound(where={"item_id": str(item)}, min=1) for item in dict.fromkeys(settings.include)]
        bounds = Bounds.of(attributes, [*(each for each in settings.content if each.count == "items"), *included])
        allowed = np.ones(len(items), dtype=bool)
        for condition in settings.excluded:
            allowed &= ~attributes.meet(condition)
        sets = _sets(attributes, settings.sets, settings.content) if settings.sets else None
        rank = attributes.positions(settings.order) if settings.order else None
        if sets and rank is not None:
            rank = np.where(sets.of < len(sets), pd.Series(rank).groupby(sets.of).transform("min"), rank)
        pairs = _enemy_pairs(items) if settings.enemies and "enemies" in items else np.zeros((0, 2), dtype=np.int64)
        bundles = _bundles(items, settings.all_or_none) if settings.all_or_none else None
        return cls(bounds, pairs, allowed, sets, bundles, rank)

    @property
    def groupings(self) -> list[Groups]:
        return [each for each in (self.sets, self.bundles) if each]

    @property
    def is_empty(self) -> bool:
        has_rules = len(self.bounds) or len(self.enemy_pairs) or self.groupings or self.rank is not None
        return not has_rules and bool(self.allowed.all())

    @cached_property
    def is_nested(self) -> bool:
        """Whether there are only counts, of which any two are apart or one inside the other.

        Then an item that some valid form admits can be swapped into any such form, so nothing is gained by planning.
        """
        shared = self.bounds.weights.T @ self.bounds.weights
        are_nested = (shared == 0) | (shared == np.minimum.outer(shared.diagonal(), shared.diagonal()))
        return bool(self.bounds.is_count.all() and are_nested.all() and not self.groupings and self.rank is None)

    @property
    def has_enemy(self) -> np.ndarray:
        return np.bincount(self.enemy_pairs.ravel(), minlength=len(self.allowed)) > 0

    @property
    def is_entangled(self) -> np.ndarray:
        """The items that another of the same content cannot always replace."""
        return np.any([self.has_enemy, *(groups.of < len(groups) for groups in self.groupings)], axis=0)

    def enemies_among(self, items: np.ndarray) -> np.ndarray:
        """The enemy pairs within `items`, as positions in it."""
        position = np.full(len(self.allowed), -1)
        position[items] = np.arange(len(items))
        pairs = position[self.enemy_pairs]
        return pairs[(pairs >= 0).all(1)]

    def in_order(self, items: np.ndarray) -> np.ndarray:
        """Positions that put the items of a form in an order in which they may be asked."""
        keys = [each[items] for each in (self.sets and self.sets.of, self.rank) if isinstance(each, np.ndarray)]
        return np.lexsort([items, *keys])

    def may_end(self, items: np.ndarray, was_asked: np.ndarray) -> np.ndarray:
        """Whether each test (S, T) obeys every bound after each of its places, (S, T)."""
        is_whole, tests = np.ones(items.shape, dtype=bool), np.arange(len(items))
        totals = np.zeros((len(items), len(self.bounds)))
        counts = [np.zeros((len(items), len(groups) + 1), dtype=np.int16) for groups in self.groupings]
        for place, (item, is_asked) in enumerate(zip(items.T, was_asked.T, strict=True)):
            totals += self.bounds.weights[item] * is_asked[:, None]
            is_whole[:, place] = self.bounds.are_met_by(totals)
            for groups, count in zip(self.groupings, counts, strict=True):
                count[tests, groups.of[item]] += is_asked
                is_used = count[:, :-1] > 0
                is_whole[:, place] &= groups.bounds.are_met_by(is_used @ groups.bounds.weights)
                is_whole[:, place] &= (count[:, :-1] >= is_used * groups.least).all(1)
        return is_whole

    @cached_property
    def _content(self) -> bytes:
        groups = [vars(each) | {"bounds": vars(each.bounds)} for each in self.groupings]
        return _as_bytes([vars(self.bounds), self.enemy_pairs, self.allowed, groups, self.rank])

    # So that what was solved for one fold's bank is found again for the next.
    def __eq__(self, other: object) -> bool:
        return isinstance(other, Blueprint) and self._content == other._content

    def __hash__(self) -> int:
        return hash(self._content)


def require_known_values(items: pd.DataFrame, settings: ConstraintSettings) -> None:
    """Against the whole item table, since a bank may have lost all the items of some value."""
    attributes = Attributes(items)
    for condition in settings.conditions:
        attributes.require_values(condition)
    for column in (column for column in settings.columns if attributes.cells(column).empty):
        raise UatsError(f"A constraint names the attribute '{column}', which is empty for every item.")


def _as_bytes(part: object) -> bytes:
    if isinstance(part, dict | list):
        return b"|".join(map(_as_bytes, part.values() if isinstance(part, dict) else part))
    return part.tobytes() if isinstance(part, np.ndarray) else repr(part).encode()


def _for_each_value(attributes: Attributes, bound: ContentBound) -> list[ContentBound]:
    if bound.each is None:
        return [bound]
    is_met, limits = attributes.meet(bound.condition), {"sum": bound.sum, "count": bound.count}
    return [
        ContentBound(where=bound.condition | {bound.each: value}, min=bound.min, max=bound.max, **limits)  # type: ignore[arg-type]
        for value in attributes.values(bound.each)[: _MOST_BOUNDS + 1]
        if (is_met & attributes.meet({bound.each: value})).any()
    ]


def _weights(attributes: Attributes, bound: ContentBound) -> np.ndarray:
    is_counted = attributes.meet(bound.condition)
    if bound.sum is None:
        return is_counted
    numbers = attributes.numbers(bound.sum)
    if missing := (is_counted & np.isnan(numbers)).sum():
        among = f" with {describe(bound.condition)}" * bool(bound.condition)
        raise UatsError(f"A constraint adds up {bound.sum}, which is empty for {missing:,} items{among}. Fill it in.")
    return np.where(is_counted, numbers, 0)


def _enemy_pairs(items: pd.DataFrame) -> np.ndarray:
    named = items["enemies"].reset_index(drop=True).explode().dropna()
    pairs = np.sort(np.c_[named.index, pd.Index(items["item_id"]).get_indexer(named)], axis=1)
    return np.unique(pairs[(pairs[:, 0] >= 0) & (pairs[:, 0] != pairs[:, 1])], axis=0)


def _sets(attributes: Attributes, sets: ItemSets, content: Sequence[ContentBound]) -> Groups:
    of, count = attributes.positions(sets.by), len(attributes.values(sets.by))
    number = [ContentBound(min=sets.min, max=sets.max, count="sets")] * bool(sets.min or sets.max is not None)
    of_items = Bounds.of(attributes, [*number, *(each for each in content if each.count == "sets")])
    weights = np.zeros((count + 1, len(of_items)))
    np.maximum.at(weights, of, of_items.weights)
    most = sets.max_items or len(attributes)
    return Groups(
        f"{amount(sets.min_items, sets.max_items or np.inf)} items of each set that is used",
        of,
        np.full(count, sets.min_items),
        np.full(count, most),
        Bounds(of_items.subjects, weights[:-1], of_items.minimum, of_items.maximum),
    )


def _bundles(items: pd.DataFrame, lists: Sequence[Sequence[str]]) -> Groups:
    """Lists that share an item are one. One that has an item from outside the bank can never be given."""
    named = pd.Series([list(map(str, each)) for each in lists]).explode().dropna()
    codes, ids = pd.factorize(named)
    links = sparse.csr_array((np.ones(len(codes)), (named.index, codes)))
    count, labels = connected_components(links.T @ links, directed=False)
    sizes = np.bincount(labels)
    of = pd.Series(labels, ids).reindex(items["item_id"], fill_value=count).to_numpy()
    no_bounds = Bounds([], np.zeros((count, 0)), np.zeros(0), np.zeros(0))
    return Groups(f"all or none of each list in all_or_none ({listed(ids, 4)})", of, sizes, sizes, no_bounds)

"""Test assembly as a mixed-integer programme: one 0/1 variable for each module and item that it might hold."""

from dataclasses import dataclass, field
from itertools import combinations

import numpy as np

from uats_pipeline.administration.constraints.blueprint import Blueprint, Bounds, Groups
from uats_pipeline.administration.constraints.forms import require_groups, required_items
from uats_pipeline.administration.constraints.programme import Programme
from uats_pipeline.mst.design import Design, MstSettings
from uats_pipeline.mst.dominance import undominated

_ENEMIES = "no enemy items on one route"
_MOST_FOR_A_TARGET = 2000


@dataclass(frozen=True)
class Specification:
    """Attributes:
    layout: The panel, stage and number of each module, all from 0, (modules, 3).
    information: Of each item at each of a module's targets, (targets, modules, items). A fixed form has several
        targets, and at each the information is a share of what is wanted there.
    candidates: The items that may be used.
    route: The blueprint of each whole route.
    module: The bounds on each module.
    seconds: Each item's expected time, if modules have a time limit.
    held: The items of any modules that are settled already.
    """

    design: Design
    settings: MstSettings
    layout: np.ndarray
    information: np.ndarray
    candidates: np.ndarray
    route: Blueprint
    module: Bounds
    seconds: np.ndarray | None
    held: dict[int, np.ndarray] = field(default_factory=dict)

    @property
    def matches_a_curve(self) -> bool:
        """If so, too much information is as bad as too little."""
        return self.design.is_form and bool(self.settings.target_information)

    @property
    def uses(self) -> int:
        """Forms that may overlap have no other limit on an item's uses, unless one above 1 is set."""
        may_overlap = self.design.is_form and self.settings.max_overlap and self.settings.max_item_uses == 1
        return self.settings.panels if may_overlap else self.settings.max_item_uses


class Formulation:
    """`chosen[k]` is the variable for putting `item[k]` in `module[k]`. No module has less information than `least`."""

    def __init__(self, spec: Specification) -> None:
        self._spec, self.programme = spec, Programme()
        self.module, self.item = _worth_trying(spec)
        self.chosen = self.programme.variables(len(self.item), integer=True)
        self.least = self.programme.variables(1, np.inf)
        self.information = spec.information[:, self.module, self.item]
        self._stage = np.unique(spec.layout[:, :2], axis=0, return_inverse=True)[1]
        self._is_required = required_items(spec.route, spec.design.questions)[self.item]
        self._may_recur = self._is_required | (spec.uses > 1)
        self._require_sizes()
        self._require_information()
        for index, name in enumerate(spec.module.names):
            limits = {"low": spec.module.minimum[index], "high": spec.module.maximum[index]}
            self._require_of_modules(f"{name} in each module", spec.module.weights[self.item, index], **limits)
        self._require_of_routes(spec.route.bounds, self.chosen, self.item, self.module)
        for groups in spec.route.groupings:
            self._require_groups(groups)
        if spec.seconds is not None:
            limit = spec.settings.max_module_time_s or np.inf
            self._require_of_modules(f"at most {limit:g} s expected in a module", spec.seconds[self.item], high=limit)
        if self._may_recur.any() or len(spec.route.enemy_pairs):
            self._require_clean_routes()
        if spec.route.rank is not None and not spec.design.is_form:
            self._require_order(spec.route.rank[self.item])
        if spec.design.is_form and spec.settings.max_overlap is not None:
            self._require_overlap(spec.settings.max_overlap)

    def weakest(self, is_chosen: np.ndarray) -> float:
        """The value that `least` can take."""
        totals = np.array([np.bincount(self.module, each * is_chosen) for each in self.information])
        return float(1 - abs(totals - 1).max() if self._spec.matches_a_curve else totals.min())

    def _require_of_modules(self, name: str | None, weights: np.ndarray, **limits: float) -> None:
        self.programme.require(name, self.module, self.chosen, weights, **limits)

    def _require_sizes(self) -> None:
        spec = self._spec
        length, unit = spec.design.module_length, "form" if spec.design.is_form else "module"
        name = f"{len(spec.layout)} {unit}{'s' * (len(spec.layout) > 1)} of {length} items"
        self._require_of_modules(name, np.ones(len(self.item)), low=length, high=length)
        is_limited = ~self._is_required
        _, item = np.unique(self.item[is_limited], return_inverse=True)
        name = f"each item in at most {spec.uses} {unit}{'s' * (spec.uses > 1)}"
        self.programme.require(name, item, self.chosen[is_limited], high=spec.uses)

    def _require_information(self) -> None:
        least = self.least.repeat(len(self._spec.layout))
        for information in self.information:
            self._compare_sums(None, self.module, self.chosen, information, least, low=0)
            if self._spec.matches_a_curve:
                name = "at most twice the target_information"
                self._compare_sums(name, self.module, self.chosen, -information, least, low=-2)

    def _require_of_routes(self, bounds: Bounds, variables: np.ndarray, member: np.ndarray, module: np.ndarray) -> None:
        """Any module may follow any other, so a route's extremes are the sums of each stage's extremes."""
        design, programme, stages = self._spec.design, self.programme, self._stage.max() + 1
        panel = np.arange(stages) // len(design.widths)
        for index, name in enumerate(bounds.names):
            name += " in each form" if design.is_form else " on each route"
            # No variable may be negative, and every route has the same number of items.
            lift = -bounds.weights[:, index].min(initial=0)
            weights = bounds.weights[member, index] + lift
            low, high = (each[index] + lift * design.questions for each in (bounds.minimum, bounds.maximum))
            sides = (
                [(0.0, 0.0)] if low == high else [(0.0, np.inf)] * int(low > 0) + [(-np.inf, 0.0)] * int(high < np.inf)
            )
            for below, above in sides:
                most = design.module_length * weights.max(initial=0)
                extreme = programme.variables(stages, most, integer=bool(bounds.is_count[index]))
                self._compare_sums(name, module, variables, weights, extreme[self._stage], low=below, high=above)
                programme.require(name, panel, extreme, low=-np.inf if below else low, high=np.inf if above else high)

    def _require_groups(self, groups: Groups) -> None:
        """A group is whole within one module, and no route meets it twice."""
        used, group, module = require_groups(self.programme, groups, self.chosen, self.item, self.module)
        self._require_of_routes(groups.bounds, used, group, module)
        self._in_one_stage("no set twice on a route", used, group, module)

    def _compare_sums(
        self,
        name: str | None,
        module: np.ndarray,
        variables: np.ndarray,
        weights: np.ndarray,
        less: np.ndarray,
        **limits: float,
    ) -> None:
        """Bound each module's weighted sum, less that module's own variable."""
        counted = weights != 0
        row, column = np.r_[module[counted], np.arange(len(less))], np.r_[variables[counted], less]
        self.programme.require(name, row, column, np.r_[weights[counted], -np.ones(len(less))], **limits)

    def _in_one_stage(self, name: str, variables: np.ndarray, member: np.ndarray, module: np.ndarray) -> np.ndarray:
        """Returns the variables for being in some module of a stage, (distinct members, panels, stages)."""
        programme, stages = self.programme, len(self._spec.design.widths)
        members, member = np.unique(member, return_inverse=True)
        in_stage = programme.variables(len(members) * (self._stage.max() + 1)).reshape(-1, self._stage.max() + 1)
        implied, by_panel = np.c_[variables, in_stage[member, self._stage[module]]], in_stage.reshape(-1, stages)
        programme.require(None, _rows(implied), implied, [1, -1], high=0)
        programme.require(name, _rows(by_panel), by_panel, high=1)
        return in_stage.reshape(len(members), (self._stage.max() + 1) // stages, stages)

    def _require_clean_routes(self) -> None:
        """Two modules share a route unless they are of one stage, or of different panels."""
        spec, programme, stages = self._spec, self.programme, len(self._spec.design.widths)
        is_watched = spec.route.has_enemy[self.item] | self._may_recur
        items, item = np.unique(self.item[is_watched], return_inverse=True)
        module, chosen = self.module[is_watched], self.chosen[is_watched]
        in_stage = self._in_one_stage("no item twice on a route", chosen, item, module)
        first, second = spec.route.enemies_among(items).T
        for stage in range(stages):
            apart = np.concatenate([in_stage[first, :, stage, None], np.delete(in_stage[second], stage, 2)], axis=2)
            programme.require(_ENEMIES, _rows(apart.reshape(-1, stages)), apart.reshape(-1, stages), high=1)
        variable = np.full((len(items), len(spec.layout)), -1)
        variable[item, module] = chosen
        together = np.c_[variable[first].ravel(), variable[second].ravel()]
        together = together[(together >= 0).all(1)]
        programme.require(_ENEMIES, _rows(together), together, high=1)

    def _require_order(self, rank: np.ndarray) -> None:
        """Between two stages stands a rank that the first does not pass and that the second does not fall below."""
        name, stage, top = "the order of the items", self._spec.layout[self.module, 1], rank.max()
        between = self.programme.variables(self._stage.max() + 1, top, integer=True)
        before = np.c_[self.chosen, between[self._stage[self.module]]]
        self.programme.require(name, _rows(before), before, np.c_[rank, -np.ones(len(rank))], high=0)
        after = np.c_[self.chosen, between[self._stage[self.module] - 1]][stage > 0]
        self.programme.require(name, _rows(after), after, np.c_[top - rank, np.ones(len(rank))][stage > 0], high=top)

    def _require_overlap(self, most: int) -> None:
        variable = np.full((len(self._spec.layout), len(self._spec.route.allowed)), -1)
        variable[self.module, self.item] = self.chosen
        for first, second in combinations(variable, 2):
            both = np.c_[first, second][(first >= 0) & (second >= 0)]
            both = np.c_[both, self.programme.variables(len(both))]
            self.programme.require(None, _rows(both), both, [1, 1, -1], high=1)
            self.programme.require(f"at most {most} items shared by two forms", 0, both[:, 2], high=most)


def _rows(columns: np.ndarray) -> np.ndarray:
    return np.arange(len(columns))[:, None]


def _worth_trying(spec: Specification) -> tuple[np.ndarray, np.ndarray]:
    items, route = spec.candidates, spec.route
    described = [route.bounds.weights, spec.module.weights, *(groups.of for groups in route.groupings)]
    described.append(np.zeros(len(route.allowed)) if route.rank is None else route.rank)
    _, kind = np.unique(np.column_stack(described)[items], axis=0, return_inverse=True)
    seconds, is_entangled = None if spec.seconds is None else spec.seconds[items], route.is_entangled[items]
    needed = spec.settings.panels * sum(spec.design.widths) * spec.design.module_length
    rows, row = np.unique(spec.information[:, :, items].swapaxes(0, 1), axis=0, return_inverse=True)
    # The best items may overshoot a target, so some of all qualities are kept too.
    others = np.arange(0, len(items), 1 + len(items) // _MOST_FOR_A_TARGET) if spec.matches_a_curve else np.arange(0)
    kept = []
    for targets in rows:
        best = [undominated(each, kind, seconds, is_entangled, needed) for each in (*targets, targets.mean(0))]
        kept.append(items[np.unique(np.concatenate([*best, others]))])
    tried = [spec.held.get(module, kept[each]) for module, each in enumerate(row)]
    return np.repeat(np.arange(len(row)), list(map(len, tried))), np.concatenate(tried)

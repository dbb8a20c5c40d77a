"""What a fit is given besides its design, and the running of its plan."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeVar

from ordinate import limits
from ordinate.design.design import Design
from ordinate.errors import LimitError
from ordinate.estimators.sgd import CHECKED_COLUMNS
from ordinate.kernels.pair import Floats
from ordinate.moments.moments import TooWide
from ordinate.options import SGD, Lasso, Ridge
from ordinate.scan.partitions import Shuffled, Subset
from ordinate.scan.plans import Plan
from ordinate.scan.scanner import Scanner
from ordinate.training.main_pass import Gathering
from ordinate.training.request import Recipe

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Setting:
    recipe: Recipe
    scanner: Scanner | None  # None where only moments are at hand
    source: str
    subset: Subset = Subset()  # noqa: RUF009
    unvouched: frozenset[str] = frozenset()
    notes: tuple[str, ...] = ()
    wide: bool = False  # whether to do without moments
    shifted: bool = False  # whether plain BLAS products may stand in for pairs
    is_part: bool = False  # a group or a fold, whose names are checked on the whole
    group: tuple[str, str] | None = None
    start: Floats | None = None  # for SGD

    def within(self, subset: Subset, source: str | None = None) -> Setting:
        return replace(self, subset=subset, source=source or self.source)

    @property
    def can_go_wide(self) -> bool:
        recipe = self.recipe
        return isinstance(recipe.solver, SGD) or bool(
            recipe.penalty and not (recipe.solver or recipe.by or recipe.is_robust)
        )

    def gathering(self, design: Design) -> Gathering:
        recipe, most = self.recipe, limits.MOMENT_COLUMNS
        if self.wide:
            most = 0
        elif isinstance(recipe.solver, SGD) and not self._tunes(design):
            most = CHECKED_COLUMNS
        may_go_wide = self.can_go_wide and not recipe.solver
        return Gathering(design, self.subset, recipe.also, recipe.by, most, may_go_wide, self.shifted)

    def _tunes(self, design: Design) -> bool:
        penalty = self.recipe.penalty
        return not isinstance(penalty.strength, float) if isinstance(penalty, Ridge) else has_smooth(design)


def carried_out(setting: Setting, plan: Callable[[Setting], Plan[T]]) -> T:
    """Run a plan; and again without moments if the design turns out too wide for them."""
    assert setting.scanner is not None
    try:
        return setting.scanner.run(plan(setting))
    except TooWide:
        if not setting.can_go_wide:
            raise
    return setting.scanner.run(plan(replace(setting, wide=True)))


def has_smooth(design: Design) -> bool:
    return any(factor.function == "smooth" for factor in design.factors)


def inner_folds(recipe: Recipe) -> Shuffled:
    assert isinstance(recipe.penalty, Lasso)
    if recipe.penalty.folds > limits.REFITS:
        raise LimitError(f"{recipe.penalty.folds:,} folds is over the limit of {limits.REFITS:,}.")
    return Shuffled(tuple(range(recipe.penalty.folds)), recipe.seed + 1)


def without_passes(plan: Plan[T]) -> T:
    """The result of a plan that reads no rows."""
    try:
        next(plan)
    except StopIteration as stop:
        return stop.value  # type: ignore[no-any-return]
    raise AssertionError("the plan asked for a pass")

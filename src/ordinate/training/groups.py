"""One model for each level of a column, from one pass."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from ordinate import limits
from ordinate.design.design import Design
from ordinate.design.layout import Layout, levels_in, ordered
from ordinate.design.sample import Dropped
from ordinate.design.suspects import check_levels
from ordinate.errors import DataError, LimitError, OptionError
from ordinate.inference.statistics import coefficient_columns
from ordinate.kernels.pair import Mask
from ordinate.model.model import Model
from ordinate.model.models import Models
from ordinate.moments.moments import Moments
from ordinate.options import Bayes, MinNorm
from ordinate.scan.partitions import ByLevel
from ordinate.scan.plans import Plan, together
from ordinate.solvers.exact import Factored
from ordinate.solvers.problem import Problem
from ordinate.tables.batch import MISSING
from ordinate.text import counted, listed, quoted
from ordinate.training import notes as wording
from ordinate.training.context import Setting, has_smooth, without_passes
from ordinate.training.main_pass import Gathered
from ordinate.training.naming import check_names
from ordinate.training.pipeline import finishing, fitting
from ordinate.training.preparation import learned
from ordinate.training.request import Recipe


def fitting_groups(design: Design, setting: Setting, *, learn: bool = True) -> Plan[Models]:
    if len(design.formula.responses) > 1 or design.formula.absorbed:
        raise OptionError(
            "--by takes one response, and no absorbed category. Write that category as C(name)."
        )
    if learn:
        design, notes = yield from learned(design, setting.recipe, setting.subset)
        setting = replace(setting, notes=(*setting.notes, *notes))
    return (yield from finishing_groups((yield from setting.gathering(design).everything()), setting))


def finishing_groups(gathered: Gathered, setting: Setting) -> Plan[Models]:
    design, moments, recipe, by = gathered.design, gathered.moments, setting.recipe, setting.recipe.by
    if moments is None or by is None:
        raise wording.no_rows(design, gathered.dropped, setting.source)
    layout, labels = Layout(design, levels_in(design, moments.keys)), ordered(design, by, moments.groups)
    n = float(moments.counts.sum())
    check_levels(layout.levels, setting.unvouched & set(layout.levels), n, setting.source)
    check_names(replace(layout, all_levels=recipe.keeps_all_levels), recipe.bounds)
    notes = (*setting.notes, *wording.dropped_notes(design, gathered.dropped, n))
    if emptied := sorted(set(gathered.group_dropped or ()) - {MISSING, *labels}):
        notes += (f"There is no model for {listed(map(quoted, emptied), 8)}: every row has a missing value.",)
    builder = _Builder(
        gathered,
        replace(setting, unvouched=frozenset(), notes=(), is_part=True),
        {label: i for i, label in enumerate(moments.groups)},
    )
    fixed = isinstance(recipe.penalty, Bayes | MinNorm) or isinstance(
        getattr(recipe.penalty, "strength", None if has_smooth(design) else 0.0), float
    )
    if fixed and not (recipe.is_robust or recipe.conformal or recipe.tunes_by_folds):
        builder = replace(builder, setting=replace(builder.setting, scanner=None))
        if recipe.is_plain:
            table, flagged = _table(builder, layout, labels)
            return Models(labels, builder, by, (*notes, *_flag_note(flagged)), table)
        models = {label: builder(label) for label in labels}
    elif len(labels) > limits.REFITS:
        raise LimitError(
            f"These options need a further pass for each group, "
            f"and {len(labels):,} groups is over their limit of {limits.REFITS:,}."
        )
    else:
        models = dict(zip(labels, (yield from together([builder.with_passes(label) for label in labels]))))
    flagged = [
        label
        for label, model in models.items()
        if model.df_resid <= 0 or model.aliased or not model.converged
    ]
    return Models._of(models, by, (*notes, *_flag_note(flagged)))


def _flag_note(flagged: list[str]) -> list[str]:
    if not flagged:
        return []
    return [
        f"{counted(len(flagged), 'group is', 'groups are')} too small or singular for a full fit: "
        f"{listed(map(quoted, flagged), 8)}. Each one's notes say more."
    ]


@dataclass(frozen=True, eq=False)
class _Builder:
    gathered: Gathered
    setting: Setting
    places: dict[str, int]

    def _own(self, label: str) -> tuple[Gathered, Setting]:
        setting, by = self.setting, self.setting.recipe.by or ""
        whole, place = self.gathered, self.places[label]
        assert whole.moments is not None and whole.group_extents is not None
        own = setting.within(
            setting.subset.among(ByLevel(by, {label: 0}), [0]),
            f"{setting.source} where {by} is {quoted(label)}",
        )
        dropped = (whole.group_dropped or {}).get(label, Dropped())
        gathered = Gathered(
            whole.design,
            dropped,
            whole.moments.group(place, _present(whole.design, whole.moments, place)),
            None,
            whole.group_extents.group(place),
        )
        return gathered, replace(own, recipe=replace(setting.recipe, by=None), group=(by, label))

    def __call__(self, label: str) -> Model:
        return without_passes(self.with_passes(label))

    def with_passes(self, label: str) -> Plan[Model]:
        """A group too small for its options gets a simpler fit and a note, so that it stops nothing."""
        gathered, setting = self._own(label)
        try:
            if setting.recipe.tunes_by_folds:
                return (yield from fitting(gathered.design, setting, learn=False))[0]
            return (yield from finishing(gathered, setting))[0]
        except DataError as error:
            note = f"Fitted with no penalty, robust errors or calibration instead: {error}"
            plain = replace(setting, recipe=Recipe(bounds=setting.recipe.bounds), notes=(note,))
            return (yield from finishing(gathered, plain))[0]


def _present(design: Design, moments: Moments, group: int) -> Mask:
    """Leave out the levels that a group lacks. A number times a level may be zero although the level is there."""
    terms, filled = design.formula.terms, moments.sums.hi[group].diagonal() > 0
    categories = [[column for factor in term if (column := design.category(factor))] for term in terms]
    known = {
        column for term, columns in zip(terms, categories) if len(term) == len(columns) for column in columns
    }
    cells = [list(zip(categories[key[0]], key[2:])) if key[2:] else [] for key in moments.keys]
    seen = {level for cell, has_rows in zip(cells, filled) if has_rows for level in cell}
    return np.array([all(level in seen or level[0] not in known for level in cell) for cell in cells])


def _table(builder: _Builder, layout: Layout, labels: tuple[str, ...]) -> tuple[pl.DataFrame, list[str]]:
    """Solve all groups at once. One that lacks a level, or is singular, is done again by itself."""
    assert builder.gathered.moments is not None
    layout.check_width(limits.MOMENT_COLUMNS)
    factored = Factored.of(Problem.of(builder.gathered.moments, layout.keys))
    problem, order = factored.problem, np.array([builder.places[label] for label in labels])
    size = problem.size
    regular = (factored.steps.kept[:, :size].all(axis=1) & (problem.counts > size))[order]
    at, df = order[regular], (problem.counts - size)[order[regular], None]
    errors = np.ldexp(np.sqrt(factored.held_variances()[at]), -problem.exponents[:size]) * (
        factored.residual_norms()[at, None] / df**0.5
    )
    columns = coefficient_columns(factored.estimates().hi[at], errors, df, 0.95, tests=True)
    places = np.repeat(np.flatnonzero(regular), size)
    names = {
        "group": pl.Series(labels).gather(places),
        "term": pl.Series(layout.names, dtype=pl.String).gather(np.tile(np.arange(size), len(at))),
    }
    parts = [
        pl.DataFrame(
            {"place": places, **names, **{k: v.reshape(-1) for k, v in columns.items()}}, nan_to_null=True
        )
    ]
    flagged = []
    for place in np.flatnonzero(~regular).tolist():
        model = builder(labels[place])
        parts.append(
            model.coefficients.select(
                pl.lit(place, pl.Int64).alias("place"), pl.lit(labels[place]).alias("group"), pl.all()
            )
        )
        flagged += [labels[place]] * bool(model.df_resid <= 0 or model.aliased)
    return pl.concat(parts).sort("place", maintain_order=True).drop("place"), flagged

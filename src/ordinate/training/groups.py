"""One model for each level of a column, from one pass."""

from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
import polars as pl

from ordinate import limits
from ordinate.design.layout import Layout, levels_in, ordered
from ordinate.design.rows.sample import Dropped
from ordinate.design.text_checks import check_levels
from ordinate.errors import DataError, LimitError
from ordinate.estimators.base import Unfittable
from ordinate.fitted.statistics import coefficient_columns
from ordinate.kernels.pair import Mask
from ordinate.model.model import Model
from ordinate.model.models import Models
from ordinate.notes import Kind, Note, of_kind
from ordinate.prediction.stack import StackedFits
from ordinate.scan.partitions import ByLevel
from ordinate.scan.plans import Plan, together, without_passes
from ordinate.solvers.exact import Factored
from ordinate.solvers.problem import Problem
from ordinate.tables.batch import MISSING
from ordinate.text import counted, listed, quoted
from ordinate.training.context import Context
from ordinate.training.gathering.main_pass import Gathered
from ordinate.training.notes.fit_notes import dropped_notes, no_rows
from ordinate.training.notes.readings import reading_notes
from ordinate.training.pipeline import fit_gathered, fit_prepared
from ordinate.training.request.name_checks import check_names
from ordinate.training.request.request import Request
from ordinate.training.request.spec import Spec

# What the groups' shared notes say if some have a note of this kind.
_CONCERNS: dict[Kind, str] = {
    "weak instruments": "The instruments are weak",
    "unconnected levels": "The absorbed levels are not all connected",
}


def groups_of_gathered(gathered: Gathered, spec: Spec, context: Context) -> Plan[Models]:
    design, moments, by = gathered.design, gathered.moments, spec.by
    if moments is None or by is None:
        raise no_rows(design, gathered.dropped, context)
    layout = Layout(design, levels_in(design, moments.keys), spec.estimator.all_levels)
    labels = ordered(design, by, moments.groups)
    check_levels(layout.levels, context.inferred_categories & set(layout.levels), gathered.n, context.source)
    if not context.is_part:
        check_names(layout, spec.estimator.bounds)
    notes = (*context.notes, *dropped_notes(design, gathered.dropped, gathered.n, context))
    notes += tuple(reading_notes(gathered, layout.levels, context, by))
    incomplete = {label for label, dropped in (gathered.group_dropped or {}).items() if dropped.missing}
    if emptied := sorted(incomplete - {MISSING, *labels}):
        notes += (f"There is no model for {listed(map(quoted, emptied), 8)}: every row has a missing value.",)
    reads_rows = spec.reads_rows_again or (
        spec.keeps_drivers and not spec.is_plain and len(labels) <= limits.REFITS
    )
    scanner = context.scanner if reads_rows else None  # models that are built later keep no source
    each = replace(context, scanner=scanner, inferred_categories=frozenset(), notes=(), is_part=True)
    places = {label: place for place, label in enumerate(moments.groups)}
    builder = _Builder(gathered, replace(spec, by=None), each, by, places)
    if spec.is_plain and not (design.formula.groupings or gathered.memories or gathered.sampling_sums):
        table, stack, deficient = _solved_together(builder, layout, labels)
        return Models(labels, builder, by, (*notes, *_deficiency_notes(deficient)), table, stack)
    if spec.reads_rows_again and len(labels) > limits.REFITS:
        raise LimitError(
            f"These options need a further pass for each group, "
            f"and {len(labels):,} groups is over their limit of {limits.REFITS:,}."
        )
    return (yield from fitted_groups({label: builder.plan(label) for label in labels}, by, notes))


def fitted_groups(plans: dict[str, Plan[Model]], by: str, notes: tuple[str, ...]) -> Plan[Models]:
    """Side by side. A group whose rows settle no fit gets a note in place of a model."""
    labels, found = list(plans), (yield from together(list(map(_if_fittable, plans.values()))))
    models = {label: model for label, model in zip(labels, found) if isinstance(model, Model)}
    if failures := {label: error for label, error in zip(labels, found) if isinstance(error, Unfittable)}:
        first = next(iter(failures.values()))
        if not models:
            raise first
        named = listed(map(quoted, failures), 8)
        notes += (Note("unfitted groups", f"There is no model for {named}: {first.reason}."),)
    deficient = [label for label, model in models.items() if _is_deficient(model)]
    return Models._of(models, by, (*notes, *_deficiency_notes(deficient), *_concern_notes(models)))


def context_of_group(context: Context, by: str, label: str) -> Context:
    sample = context.sample.among(ByLevel(by, {label: 0}), [0])
    source = f"{context.source} where {by} is {quoted(label)}"
    return replace(context, sample=sample, source=source, group=(by, label))


def _if_fittable(plan: Plan[Model]) -> Plan[Model | Unfittable]:
    try:
        return (yield from plan)
    except Unfittable as error:
        return error


def _is_deficient(model: Model) -> bool:
    return bool(model.df_resid <= 0 or model.aliased or not model.converged)


def _concern_notes(models: dict[str, Model]) -> list[str]:
    """What a table of all the groups' coefficients would otherwise hide."""
    notes = []
    for kind, concern in _CONCERNS.items():
        if labels := [label for label, model in models.items() if of_kind(kind, model._notes)]:
            notes.append(f"{concern} in {listed(map(quoted, labels), 8)}. Each one's notes say more.")
    return notes


def _deficiency_notes(deficient: list[str]) -> list[str]:
    count, names = counted(len(deficient), "group is", "groups are"), listed(map(quoted, deficient), 8)
    note = f"{count} too small or singular for a full fit: {names}. Each one's notes say more."
    return [note] if deficient else []


@dataclass(frozen=True, eq=False)
class _Builder:
    gathered: Gathered
    spec: Spec
    context: Context
    by: str
    places: dict[str, int]

    def __call__(self, label: str) -> Model:
        return without_passes(self.plan(label))

    def plan(self, label: str) -> Plan[Model]:
        """A group too small for its options gets a simpler fit and a note, so that it stops nothing."""
        gathered, spec = self._gathered(label), self.spec
        context = context_of_group(self.context, self.by, label)
        try:
            if spec.estimator.folds(spec.seed, None):
                return (yield from fit_prepared(gathered.design, spec, context))[0]
            return (yield from fit_gathered(gathered, spec, context))[0]
        except Unfittable:
            raise
        except DataError as error:
            request = Request(bounds=spec.estimator.bounds, likelihood=spec.estimator.likelihood)
            request = replace(request, monotone=spec.monotone)
            simpler = Spec.of(request, gathered.design)
            note = f"Fitted with no penalty, robust errors or calibration instead: {error}"
            return (yield from fit_gathered(gathered, simpler, context.noting(note)))[0]

    def _gathered(self, label: str) -> Gathered:
        whole, place = self.gathered, self.places[label]
        assert whole.moments is not None and whole.extent is not None
        dropped = (whole.group_dropped or {}).get(label, Dropped())
        moments = whole.moments.group(place, _columns_present(whole, place))
        surplus = {"": (whole.surplus or {}).get(label, 0.0)}
        extent = whole.extent.group(place)
        memories = {"": whole.memories[label]} if whole.memories else None
        sums = {"": whole.sampling_sums[label]} if whole.sampling_sums else None
        return Gathered(whole.design, dropped, moments, None, extent, None, None, surplus, memories, sums)


def _columns_present(gathered: Gathered, place: int) -> Mask:
    """Leave out the columns of levels that a group lacks."""
    design, moments, recorded = gathered.design, gathered.moments, gathered.group_levels or {}
    assert moments is not None
    categories = [[c for factor in term if (c := design.category(factor))] for term in design.formula.terms]
    cells = [list(zip(categories[key[0]], key[2:])) if key[2:] else [] for key in moments.keys]
    filled, group = moments.sums.hi[place].diagonal() > 0, moments.groups[place]
    seen = {level for cell, has_rows in zip(cells, filled) if has_rows for level in cell}
    return np.array([all(level in seen or (group, *level) in recorded for level in cell) for cell in cells])


def _solved_together(
    builder: _Builder, layout: Layout, labels: tuple[str, ...]
) -> tuple[pl.DataFrame, StackedFits | None, list[str]]:
    """All the groups' coefficients from one batched Cholesky, which saves building a model for each.

    A group that lacks a level, or is singular, is solved again by itself. Also returns the stack that
    predicts the others, and the groups that are deficient.
    """
    extents = builder.gathered.extent
    assert builder.gathered.moments is not None and extents is not None
    layout.check_width(limits.MOMENT_COLUMNS)
    factored = Factored.of(Problem.of(builder.gathered.moments, layout.keys))
    problem, order = factored.problem, np.array([builder.places[label] for label in labels])
    size = problem.size
    regular = (factored.steps.kept[:, :size].all(axis=1) & (problem.counts > size))[order]
    at, df = order[regular], (problem.counts - size)[order[regular], None]
    sigmas = factored.residual_norms()[at, None] / df**0.5
    errors = np.ldexp(np.sqrt(factored.scaled_variances()[at]), -problem.exponents[:size]) * sigmas
    columns = coefficient_columns(factored.estimates().hi[at], errors, df, 0.95, tests=True)
    places = np.repeat(np.flatnonzero(regular), size)
    terms = pl.Series(layout.names, dtype=pl.String).gather(np.tile(np.arange(size), len(at)))
    keys = {"place": places, "group": pl.Series(labels).gather(places), "term": terms}
    parts = [pl.DataFrame(keys | {k: v.reshape(-1) for k, v in columns.items()}, nan_to_null=True)]
    deficient = []
    for place in np.flatnonzero(~regular).tolist():
        model = builder(labels[place])
        own_keys = pl.lit(place, pl.Int64).alias("place"), pl.lit(labels[place]).alias("group")
        parts.append(model.coefficients.select(*own_keys, pl.all()))
        if _is_deficient(model):
            deficient.append(labels[place])
    stacked = list(compress(labels, regular))
    stack = StackedFits.of_factored(layout, stacked, factored, at, extents.low, extents.high)
    return pl.concat(parts).sort("place", maintain_order=True).drop("place"), stack, deficient

"""Writes a model file."""

import hashlib
import json
import math
from collections.abc import Mapping
from dataclasses import asdict, replace
from importlib.metadata import version
from typing import Any

import msgspec
import numpy as np

from ordinate import limits
from ordinate.design.design import Design
from ordinate.errors import LimitError
from ordinate.files import PathLike, write_text
from ordinate.inference.absorbed import Absorbed
from ordinate.inference.cluster_df import ClusterDf
from ordinate.inference.drivers import Drivers
from ordinate.inference.fit import Fit
from ordinate.model.file import schema
from ordinate.model.file.matrices import stored, stored_factor, stored_sums
from ordinate.model.frames import strict
from ordinate.model.record import Record
from ordinate.moments.moments import Moments
from ordinate.moments.panel import Panel
from ordinate.solvers.solution import Shrinkage, Trace


def canonical(section: Any) -> str:
    return json.dumps(section, sort_keys=True, separators=(",", ":"), allow_nan=False)


def checksum(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def save(
    path: PathLike,
    fits: Mapping[str, tuple[Fit, Record]],
    several: tuple[str | None, tuple[str, ...]] | None,
    slim: bool,
) -> None:
    """`several` is the grouping column and the shared notes of a collection of models."""
    moments = {} if slim else {id(fit.moments): fit.moments for fit, _ in fits.values() if fit.moments}
    places = {key: place for place, key in enumerate(moments)}
    by, notes = several or (None, ())
    try:
        saved = [
            _fit(label, _slimmed(fit) if slim else fit, record, places.get(id(fit.moments)))
            for label, (fit, record) in fits.items()
        ]
        design = _design(next(iter(fits.values()))[0].design.with_instruments())
        sections: dict[str, Any] = {
            "model": schema.Model(design, saved, several is not None, by, list(notes))
        }
        if moments:
            sections["moments"] = [_moments(each) for each in moments.values()]
        texts = {name: canonical(msgspec.to_builtins(section)) for name, section in sections.items()}
    except ValueError:
        raise LimitError("The model holds a number too large to save. Rescale the columns.") from None
    head: dict[str, Any] = {
        "format": schema.FORMAT,
        "format_version": schema.VERSION,
        "written_by": version("ordinate"),
    }
    head["checksums"] = {name: checksum(text) for name, text in texts.items()}
    texts = {name: json.dumps(value) for name, value in head.items()} | texts
    if sum(map(len, texts.values())) > limits.MODEL_FILE_BYTES:
        raise LimitError(
            f"The model file would be over the limit of {limits.MODEL_FILE_BYTES >> 20} MB. "
            "Save it with --slim."
        )
    write_text(path, "{\n" + ",\n".join(f'"{name}": {text}' for name, text in texts.items()) + "\n}\n")


def _slimmed(fit: Fit) -> Fit:
    """The factor goes too, since it is the moments in another form."""
    solution = replace(fit.solution, triangle=None, trace=None, path=None)
    robust = fit.robust and replace(fit.robust, meat=None, levels=None, cluster_df=None)
    return replace(
        fit, solution=solution, robust=robust, kept_df=fit.coefficient_df if fit.has_own_df else None
    )


def _cluster_df(found: ClusterDf) -> schema.ClusterDf:
    count, size, _ = found.ties.shape
    own, ties = (stored(each.reshape(count, -1)) for each in (found.own, found.ties))
    return schema.ClusterDf((count, size), own, ties)


def _design(design: Design) -> schema.Design:
    formula = design.formula
    return schema.Design(
        formula=formula.text,
        terms=[list(dict.fromkeys(factor.source for factor in term)) for term in formula.terms],
        intercept=formula.intercept,
        offsets=[factor.source for factor in formula.offsets],
        absorbed=list(map(list, formula.categories)),
        weights=design.weights.source if design.weights else None,
        frequency_weights=design.frequency,
        kinds=dict(design.kinds),
        orders={column: list(order) for column, order in design.orders.items()},
        state={call: list(map(float, state)) for call, state in design.state.items()},
        fills=None if design.fills is None else dict(design.fills),
        constants=sorted(formula.constants),
        zones=dict(design.zones),
        singles=sorted(design.singles),
        pools=formula.pools,
        endogenous=len(formula.endogenous),
        instruments=len(formula.instruments),
        all_hats=design.all_hats,
        target=design.target,
    )


def _option(given: Any) -> Any:
    return given and {"kind": type(given).__name__, "options": asdict(given)}


def _trace(trace: Trace | None) -> schema.Trace | None:
    if trace is None:
        return None
    # Keys are sorted in the file, so a number before each name keeps the order.
    measures = {
        f"{i}:{name}": strict(values.tolist()) for i, (name, values) in enumerate(trace.measures.items())
    }
    return schema.Trace(measures, None if trace.estimates is None else trace.estimates.tolist())


def _drivers(drivers: Drivers | None) -> schema.Drivers | None:
    if drivers is None:
        return None
    arrays = drivers.means.tolist(), drivers.deviations.tolist(), strict(drivers.importance.tolist())
    return schema.Drivers(*arrays, list(drivers.level_means), list(drivers.level_importance))


def _shrinkage(shrinkage: Shrinkage | None) -> schema.Shrinkage | None:
    if shrinkage is None:
        return None
    arrays = strict(shrinkage.df.tolist()), strict(shrinkage.spreads.tolist())
    scales = None if shrinkage.scales is None else shrinkage.scales.tolist()
    return schema.Shrinkage(*arrays, shrinkage.pooling, shrinkage.level_df, scales)


def _absorbed(absorbed: Absorbed) -> schema.Absorbed:
    labels, drift = (
        list(map(list, absorbed.categories)),
        None if absorbed.drift is None else absorbed.drift.tolist(),
    )
    return schema.Absorbed(labels, absorbed.effects.tolist(), absorbed.total_norm, absorbed.rank, drift)


def _links(panel: Panel) -> list[schema.Links]:
    found = []
    for pair in sorted(panel.links):
        a, b, sums = panel.entries(*pair, merged=True)
        high, *rows = sums.hi.T.tolist()
        found.append(
            schema.Links(a.tolist(), b.tolist(), high, sums.lo[:, 0].tolist(), rows[0] if rows else None)
        )
    return found


def _fit(label: str, fit: Fit, record: Record, moments_index: int | None) -> schema.Fit:
    solution, triangle = fit.solution, fit.solution.triangle
    robust, absorbed, scores, odd = fit.robust, fit.absorbed, fit.calibration, fit.odd_rows
    return schema.Fit(
        label=label,
        response=fit.design.formula.responses[0].source,
        formula=fit.design.formula.text,
        trained_on=record.trained_on,
        notes=list(record.notes),
        n=float(fit.n),
        n_dropped=record.n_dropped,
        log_weights=float(fit.log_weights),
        means=fit.means,
        ranges=dict(fit.ranges),
        levels={column: list(levels) for column, levels in fit.layout.levels.items()},
        all_levels=fit.layout.all_levels,
        also_required=list(record.required),
        where=record.where.text if record.where else None,
        n_filtered=record.n_filtered,
        offers=fit.offers,
        penalty=_option(record.penalty),
        loss=_option(fit.loss),
        bounds=dict(record.bounds),
        method=solution.method,
        columns=list(fit.layout.names),
        estimates=solution.estimates.hi.tolist(),
        estimates_low=solution.estimates.lo.tolist(),
        aliased=np.flatnonzero(solution.aliased).tolist(),
        relations=[
            (j, np.flatnonzero(r).tolist(), r[r != 0].tolist()) for j, r in solution.relations.items()
        ],
        residual_norm=solution.residual_norm,
        total_norm=solution.total_norm,
        explained_norm=solution.explained_norm,
        df_model=float(solution.df_model),
        digits=solution.digits,
        converged=bool(solution.converged),
        noise=strict(solution.noise),
        details={name: float(value) for name, value in solution.details.items()},
        unit_errors=None if solution.unit_errors is None else strict(solution.unit_errors.tolist()),
        factor_columns=None if triangle is None else np.flatnonzero(triangle.kept).tolist(),
        factor=None if triangle is None else stored_factor(triangle.held),
        robust=None
        if robust is None
        else schema.Robust(
            robust.label,
            float(robust.df),
            strict(robust.errors.tolist()),
            strict(float(robust.f_statistic)),
            None if robust.meat is None else stored(robust.meat),
            None
            if robust.levels is None
            else [None if math.isnan(row[0]) else row for row in robust.levels.tolist()],
            _cluster_df(robust.cluster_df) if robust.cluster_df else None,
            strict(robust.f_df),
        ),
        absorbed=None if absorbed is None else _absorbed(absorbed),
        calibration=None
        if scores is None
        else schema.Calibration(
            scores.knots.tolist(), scores.scales.tolist(), scores.scores.tolist(), scores.count
        ),
        drivers=None if moments_index is not None else _drivers(fit.drivers),
        held_out=None if record.held_out is None else schema.HeldOut(**asdict(record.held_out)),
        shrinkage=_shrinkage(solution.shrinkage),
        odd_rows=None if odd is None else schema.OddRows(stored(odd.draws), odd.centre.tolist()),
        coefficient_df=np.asarray(fit.coefficient_df).tolist() if fit.has_own_df else None,
        trace=_trace(solution.trace),
        path=_trace(solution.path),
        moments_index=moments_index,
        moments_response=fit.response,
    )


def _moments(moments: Moments) -> schema.Moments:
    levels, (high, low, cells) = moments.absorbed, stored_sums(moments.held)
    return schema.Moments(
        keys=[list(key) for key in moments.keys],
        exponents=moments.exponents.tolist(),
        count=float(moments.counts[0]),
        log_weights=float(moments.log_weights[0]),
        precision=moments.precision,
        high=high,
        low=low,
        cells=cells,
        level_high=None if levels is None else stored(levels.sums.hi),
        level_low=None if levels is None else stored(levels.sums.lo),
        links=_links(levels) if isinstance(levels, Panel) else [],
    )

"""Reads a model file, trusting nothing in it."""

import json
import os
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import Any, get_args

import msgspec
import numpy as np

from ordinate import limits, options
from ordinate.design.date_parts import parts_in
from ordinate.design.design import Design, first_needs
from ordinate.design.expressions import spline_of
from ordinate.design.layout import Layout
from ordinate.design.row_filter import RowFilter
from ordinate.design.zones import zone_named
from ordinate.errors import LimitError, ModelFileError
from ordinate.files import PathLike
from ordinate.formula.functions import option
from ordinate.formula.nodes import CONSTANTS, Call, Name, columns_in
from ordinate.formula.terms import Factor, Formula, parse_term
from ordinate.inference.absorbed import Absorbed
from ordinate.inference.cluster_df import ClusterDf
from ordinate.inference.drivers import Drivers
from ordinate.inference.fit import Calibration, Fit, Robust
from ordinate.inference.odd_rows import DRAWS, OddRows
from ordinate.kernels.pair import Floats, Mask, Pair
from ordinate.kernels.rows import INTERCEPT, response_key
from ordinate.model.file import schema
from ordinate.model.file.matrices import restored, restored_factor, restored_sums
from ordinate.model.file.migration import migrate
from ordinate.model.file.writer import canonical, checksum
from ordinate.model.held_out import HeldOut
from ordinate.model.record import Record
from ordinate.moments.cells import diagonals
from ordinate.moments.moments import LevelSums, Moments
from ordinate.moments.panel import Links, Panel
from ordinate.solvers.solution import Method, Shrinkage, Solution, Trace, Triangle
from ordinate.text import printable


@dataclass(frozen=True)
class Contents:
    fits: dict[str, tuple[Fit, Record]]
    several: tuple[str | None, tuple[str, ...]] | None  # the grouping column and shared notes of a collection


def read(path: PathLike) -> Contents:
    name = printable(os.fspath(path))
    if "\0" in os.fspath(path):
        raise ModelFileError(f"There is no file {name}. Check the path.")
    document = _document(Path(path).expanduser(), name)
    try:
        for section in ("model", "moments"):
            if (
                document.get(section) is not None
                and checksum(canonical(document[section])) != document["checksums"][section]
            ):
                raise ValueError(f"the checksum of its {section} does not match")
        migrate(document)
        file = msgspec.convert(document, schema.File)
        design = _design(file.model.design)
        shared: dict[int, Moments] = {}
        fits = {saved.label: _fit(saved, design, file, shared) for saved in file.model.fits}
    except (
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        ArithmeticError,
        RecursionError,
        msgspec.MsgspecError,
    ) as error:
        reason = (
            str(error).partition("\n")[0]
            if isinstance(error, ValueError | msgspec.MsgspecError)
            else "its parts do not fit together"
        )
        raise ModelFileError(
            f"{name} is damaged: {reason[:200]}. Restore it from a copy, or fit again."
        ) from error
    return Contents(fits, (file.model.by, tuple(file.model.notes)) if file.model.several else None)


def _document(path: Path, name: str) -> dict[str, Any]:
    foreign = ModelFileError(
        f"{name} is not an Ordinate model file. Make one with: ordinate fit DATA FORMULA --save FILE"
    )
    try:
        if path.stat().st_size > limits.MODEL_FILE_BYTES:
            raise LimitError(
                f"{name} is over the limit of {limits.MODEL_FILE_BYTES >> 20} MB for a model file."
            )
        with path.open("rb") as file:
            head = file.read(4096)
            if b"{" not in head[:64]:
                raise foreign
            content = head + file.read(limits.MODEL_FILE_BYTES)
    except OSError as error:
        raise ModelFileError(f"Cannot read the model file {name}: {error.strerror}.") from error
    try:
        document = json.loads(content)
    except (ValueError, RecursionError) as error:
        if schema.FORMAT.encode() not in head:
            raise foreign from error
        raise ModelFileError(
            f"{name} is damaged or cut off: it is not valid JSON. Restore it from a copy, or fit again."
        ) from error
    if not isinstance(document, dict) or document.get("format") != schema.FORMAT:
        raise foreign
    version = document.get("format_version")
    if type(version) is not int or version < 1:
        raise ModelFileError(
            f"{name} is damaged: it has no valid format version. Restore it from a copy, or fit again."
        )
    if version > schema.VERSION:
        raise ModelFileError(
            f"{name} has format version {version}, newer than the {schema.VERSION} that this release "
            "reads. Upgrade Ordinate."
        )
    return document


def _require(holds: object, what: str) -> None:
    if not holds:
        raise ValueError(f"{what} does not fit the rest")


def _array(values: Any, *shape: int) -> Floats:
    array = np.array(values, dtype=np.float64)
    _require(array.shape == shape or array.size == 0 == np.prod(shape), "the size of an array")
    return array.reshape(shape)


def _mask(places: list[int], size: int) -> Mask:
    mask = np.zeros(size, bool)
    mask[places] = True
    return mask


def _design(saved: schema.Design) -> Design:
    _require(len(saved.terms) <= limits.DESIGN_COLUMNS and all(saved.terms), "the list of terms")
    constants = frozenset(saved.constants)
    parse = partial(Factor.parse, constants=constants)
    terms = tuple(parse_term(*term, constants=constants) for term in saved.terms)
    offsets = tuple(parse(source, whole_factor=True) for source in saved.offsets)
    _require(all(offset.function == "offset" for offset in offsets), "an offset")
    own = len(terms) - saved.instruments
    _require(saved.endogenous <= own and bool(saved.endogenous) == bool(saved.instruments), "the instruments")
    _require(len(saved.absorbed) <= limits.ABSORBED_CATEGORIES and all(saved.absorbed), "what is absorbed")
    _require(not saved.pools or list(map(len, saved.absorbed)) == [1], "the pooled category")
    formula = Formula(
        saved.formula,
        (),
        terms,
        saved.intercept,
        offsets,
        tuple(map(tuple, saved.absorbed)),
        constants=constants,
        pools=saved.pools,
        endogenous=terms[own - saved.endogenous : own],
        instruments=terms[own:],
    )
    orders = {column: tuple(order) for column, order in saved.orders.items()}
    state = {call: tuple(values) for call, values in saved.state.items()}
    weights = None if saved.weights is None else parse(saved.weights)
    for zone in saved.zones.values():
        zone_named(zone)  # raises for one that is unknown
    return Design(
        formula,
        saved.kinds,
        weights,
        saved.frequency_weights,
        orders,
        state,
        saved.fills,
        saved.zones,
        frozenset(saved.singles),
        all_hats=saved.all_hats,
        target=saved.target,
    )


def _filter(text: str, design: Design) -> RowFilter:
    """Every column of the filter has a saved type, so any other name was a constant."""
    return replace(RowFilter.parse(text, CONSTANTS.keys() - design.kinds.keys()), zones=design.zones)


def _check_design(design: Design) -> None:
    if design.target is not None:
        plain = Name(design.target)
        _require(design.formula.responses[0].node in (plain, Call("log", (plain,))), "the target")
    for column, need in first_needs(design.formula, design.weights).items():
        _require(design.kinds[column] != "text" or need != "numeric", f"the type of {column!r}")
    for name, call in parts_in(design).items():
        _require(design.kinds[columns_in(call)[0]] == "date", f"the type of the column in {name}")
    for name, call in design.learned_calls.items():
        state, width = design.state[name], design.width(Factor(call, ""))
        if call.function == "cut":
            _require(
                len(state) == option(call, "breaks") + 1 and list(state) == sorted(state),
                f"the state of {name}",
            )
        elif call.function in ("scale", "center", "poly"):
            norms = state[width:] if call.function == "poly" else state[1:]
            _require(
                len(state) == (2 * width + 1 if call.function == "poly" else 2) and min(norms) > 0,
                f"the state of {name}",
            )
        elif design.is_hats(call):
            _require(len(state) > 1 and (np.diff(design.hats(call).edges) > 0).all(), f"the state of {name}")
        else:
            knots = state
            _require(
                len(knots) <= limits.SPLINE_COLUMNS + 2
                and list(knots) == sorted(knots)
                and knots[0] < knots[-1],
                f"the state of {name}",
            )
            _require(spline_of(call, design).coefficients.shape[2] == width, f"the state of {name}")


def _option(saved: schema.Penalty | schema.Loss | None) -> Any:
    return saved and getattr(options, saved.kind)(**saved.options)


def _trace(saved: schema.Trace | None, size: int) -> Trace | None:
    if saved is None:
        return None
    points = len(next(iter(saved.measures.values()), ()))
    measures = {
        name.partition(":")[2]: _array(values, points) for name, values in sorted(saved.measures.items())
    }
    return Trace(measures, None if saved.estimates is None else _array(saved.estimates, points, size))


def _solution(saved: schema.Fit, size: int) -> Solution:
    _require(saved.method in get_args(Method), "the method")
    _require(
        not {"steps", "epochs"} & saved.details.keys() or "learning_rate" in saved.details,
        "the solver's details",
    )
    # What is derived from these must stay within the range of doubles.
    explained, total = saved.explained_norm or 0, saved.total_norm
    _require(not total or explained / total < 1e100, "the explained sum of squares")
    errors = [error for error in saved.unit_errors or () if error is not None]
    _require(all(0 <= error * saved.residual_norm < 1e300 for error in errors), "a standard error")
    triangle, relations = None, {}
    if saved.factor is not None and saved.factor_columns is not None:
        kept = _mask(saved.factor_columns, size)
        rank = int(kept.sum())
        _require(rank <= limits.MOMENT_COLUMNS, "the factor")
        triangle = Triangle(restored_factor(saved.factor, rank), kept)
    _require(len(saved.relations) * size <= limits.MOMENT_CELLS, "the number of relations")
    for column, places, slopes in saved.relations:
        _require(column < size, "a relation")
        relations[column] = np.zeros(size)
        relations[column][places] = slopes
    return Solution(
        method=saved.method,  # type: ignore[arg-type]
        estimates=Pair(_array(saved.estimates, size), _array(saved.estimates_low, size)),
        aliased=_mask(saved.aliased, size),
        residual_norm=saved.residual_norm,
        total_norm=saved.total_norm,
        explained_norm=saved.explained_norm,
        df_model=saved.df_model,
        triangle=triangle,
        unit_errors=None if saved.unit_errors is None else _array(saved.unit_errors, size),
        relations=relations,
        digits=saved.digits,
        converged=saved.converged,
        noise=saved.noise,
        details=saved.details,
        trace=_trace(saved.trace, size),
        path=_trace(saved.path, size),
    )


def _shrinkage(saved: schema.Fit, design: Design) -> Shrinkage | None:
    found, formula = saved.shrinkage, design.formula
    _require(formula.pools == bool(found and found.pooling and formula.absorbed), "the pooled category")
    _require(not saved.offers.mixed or (found and formula.absorbed), "what the model offers")
    if found is None:
        return None
    _require(saved.details["ridge"] > 0, "the factor on the priors")
    df, spreads = (_array(values, len(formula.terms)) for values in (found.df, found.spreads))
    pooled = [formula.terms.index(term) for term in formula.pooled_terms.values()]
    _require((spreads[pooled] > 0).all(), "the spread of a pooled category")
    scales = None if found.scales is None else _array(found.scales, len(saved.columns))
    return Shrinkage(df, spreads, found.pooling, found.level_df, scales)


def _level_sums(saved: schema.Moments, absorbed: Absorbed) -> LevelSums | Panel:
    shape = len(absorbed.effects), len(saved.keys)
    high, low = (absorbed.split(restored(half, *shape)) for half in (saved.level_high, saved.level_low))
    categories = tuple(map(LevelSums, absorbed.categories, map(Pair, high, low)))
    if len(categories) == 1:
        return categories[0]
    pairs, links = list(combinations(range(len(categories)), 2)), {}
    _require(len(saved.links) == len(pairs), "the list of links between levels")
    for pair, own in zip(pairs, saved.links):
        a, b, weights = (
            np.array(own.first),
            np.array(own.second),
            Pair.of(np.transpose([own.high, *filter(None, [own.rows])])),
        )
        weights.lo[:, 0] = own.low
        for places, k in zip((a, b), pair):
            totals = high[k][:, 0]
            _require(places.max() < len(totals) and totals.min() > 0, "a link between levels")
            found = np.bincount(places, own.high, len(totals))
            _require(np.allclose(found, totals, rtol=1e-6, atol=0), "the weight of a link between levels")
        links[pair] = Links.of_entries((a, b, weights), *(categories[k].labels for k in pair))
    return Panel(categories, links)


def _absorbed(saved: schema.Absorbed, design: Design) -> Absorbed:
    sizes = list(map(len, saved.levels))
    _require(len(sizes) == len(design.formula.categories) and all(sizes), "the absorbed category")
    _require(max(sizes) <= saved.rank <= sum(sizes), "the number of absorbed levels")
    effects, drift = (
        _array(saved.effects, sum(sizes)),
        None if saved.drift is None else _array(saved.drift, sum(sizes)),
    )
    return Absorbed(tuple(map(tuple, saved.levels)), effects, saved.total_norm, saved.rank, drift)


def _moments(saved: schema.Moments, design: Design, absorbed: Absorbed | None) -> Moments:
    keys, size, levels = tuple(map(tuple, saved.keys)), len(saved.keys), None
    _require(keys[0] == INTERCEPT and len(set(keys)) == size == len(saved.exponents), "the moments' keys")
    cells = size * max(size, len(absorbed.effects) if absorbed else 0)
    _require(cells <= limits.MODEL_FILE_BYTES // 4, "the size of the moments")  # as many as "0.0," would give
    terms = design.with_instruments().formula.terms
    for term, column, *cell in keys:
        factors = terms[term] if term >= 0 else ()  # type: ignore[index, operator]
        fits = len(cell) == sum(bool(design.category(factor)) for factor in factors)
        _require(
            fits and isinstance(column, int) and all(isinstance(level, str) for level in cell),
            "the moments' keys",
        )
    if absorbed:
        levels = _level_sums(saved, absorbed)
    sums = restored_sums(saved)
    squares = diagonals(sums).hi[0]
    _require(squares[0] > 0 and (squares >= 0).all(), "the moments' diagonal")
    totals = np.array([saved.count]), np.array([saved.log_weights])
    return Moments(keys, sums, np.array(saved.exponents), *totals, absorbed=levels, precision=saved.precision)


def _cluster_df(saved: schema.ClusterDf, rank: int) -> ClusterDf:
    count, size = saved.shape
    _require(count > 1 and size >= rank and count * size**2 <= limits.MOMENT_CELLS, "the clusters")
    own, ties = restored(saved.own, count, rank * rank), restored(saved.ties, count, size * rank)
    return ClusterDf(own.reshape(count, rank, rank), ties.reshape(count, size, rank))


def _level_terms(
    saved: list[list[float] | None] | None, absorbed: Absorbed | None, rank: int
) -> Floats | None:
    if saved is None or absorbed is None:
        return None
    unknown = [np.nan] * (1 + rank)
    return _array([row or unknown for row in saved], len(absorbed.effects), 1 + rank)


def _drivers(saved: schema.Drivers | None, layout: Layout) -> Drivers | None:
    if saved is None:
        return None
    means, deviations = (_array(values, len(layout.keys)) for values in (saved.means, saved.deviations))
    importance = _array(saved.importance, len(layout.design.formula.terms))
    count = len(layout.design.formula.categories)
    _require(len(saved.level_means) == len(saved.level_importance) == count, "the absorbed effects' means")
    return Drivers(means, deviations, importance, tuple(saved.level_means), tuple(saved.level_importance))


def _fit(
    saved: schema.Fit, design: Design, file: schema.File, shared: dict[int, Moments]
) -> tuple[Fit, Record]:
    response = Factor.parse(saved.response, constants=design.formula.constants)
    design = replace(design, formula=replace(design.formula, text=saved.formula, responses=(response,)))
    _check_design(design)
    design = design.without_instruments()
    layout = Layout(
        design, {column: tuple(levels) for column, levels in saved.levels.items()}, saved.all_levels
    )
    layout.check_width(len(saved.columns))
    _require(
        list(layout.names) == saved.columns and set(saved.ranges) <= set(design.ranged), "the list of columns"
    )
    _require(
        set(saved.levels) == {column for f in design.factors if (column := design.category(f))},
        "the list of levels",
    )
    _require((saved.absorbed is None) == (design.formula.absorbed is None), "the absorbed category")
    size, absorbed, robust, calibration, moments = len(saved.columns), None, None, None, None
    solution = replace(_solution(saved, size), shrinkage=_shrinkage(saved, design))
    if saved.absorbed:
        absorbed = _absorbed(saved.absorbed, design)
    if errors := saved.robust:
        rank = len(solution.triangle.held) if solution.triangle else 0
        meat = restored(errors.meat, rank, rank) if solution.triangle else None
        robust = Robust(
            errors.label,
            meat,
            errors.df,
            _array(errors.std_errors, size),
            np.nan if errors.f_statistic is None else errors.f_statistic,
            _level_terms(errors.levels, absorbed, rank) if solution.triangle else None,
            _cluster_df(errors.cluster_df, rank) if errors.cluster_df and solution.triangle else None,
            errors.f_df,
        )
    if scores := saved.calibration:
        _require(scores.knots and 0 < len(scores.scores) <= scores.count, "the calibration")
        calibration = Calibration(
            np.array(scores.knots),
            _array(scores.scales, len(scores.knots)),
            np.array(scores.scores),
            scores.count,
        )
    if (index := saved.moments_index) is not None and file.moments is not None:
        moments = shared[index] = shared.get(index) or _moments(file.moments[index], design, absorbed)
        _require(response_key(saved.moments_response) in moments.keys, "the moments' response")
    elif absorbed:  # its intervals need each level's means
        solution = replace(solution, triangle=None)
    odd = saved.odd_rows
    fit = Fit(
        layout=layout,
        solution=solution,
        offers=saved.offers,
        loss=_option(saved.loss),
        n=saved.n,
        log_weights=saved.log_weights,
        moments=moments,
        response=saved.moments_response,
        ranges=saved.ranges,
        means=saved.means,
        absorbed=absorbed,
        robust=robust,
        calibration=calibration,
        odd_rows=None
        if odd is None
        else OddRows(restored(odd.draws, size, DRAWS), _array(odd.centre, DRAWS)),
        kept_drivers=_drivers(saved.drivers, layout),
        kept_df=None if saved.coefficient_df is None else _array(saved.coefficient_df, size),
    )
    record = Record(
        trained_on=saved.trained_on,
        n_dropped=saved.n_dropped,
        notes=tuple(saved.notes),
        penalty=_option(saved.penalty),
        bounds=saved.bounds,
        required=tuple(saved.also_required),
        where=None if saved.where is None else _filter(saved.where, design),
        n_filtered=saved.n_filtered,
        group=(file.model.by, saved.label) if file.model.by else None,
        held_out=None if saved.held_out is None else HeldOut(**msgspec.structs.asdict(saved.held_out)),
    )
    return fit, record

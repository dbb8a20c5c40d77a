"""A fitted formula as a forecaster: the mean of its paths, and the errors of its backtests on the history."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ordinate.design.design import Design
from ordinate.design.expressions import Evaluator
from ordinate.design.functions.kinds import Inverse
from ordinate.design.rows.label_columns import columns_behind
from ordinate.errors import OptionError
from ordinate.forecasting.forecaster import Paths
from ordinate.forecasting.histories import Histories, TimeAxis
from ordinate.forecasting.step_errors import StepErrors
from ordinate.formula.lags import Lagged
from ordinate.formula.nodes import Name, Node
from ordinate.kernels.pair import Floats, Ints, Mask
from ordinate.prediction.forecasts.recursion import LeftSide, Recursion, reads
from ordinate.prediction.intervals import refusal
from ordinate.prediction.predictor import Predictor
from ordinate.tables.batch import Batch
from ordinate.text import as_typed, quoted

NO_QUANTILES = (
    "A forecast is a mean, which a quantile's fit does not give. "
    "Fit without {}, and take the bounds of the forecast's interval."
)
_CELLS = 1 << 20  # of the backtests' origins times their steps
_ORIGINS = 24, 500  # the fewest and the most, for each series
_PATHS = 1 << 17  # that are simulated at once, over all the series
_PAIRS = 16, 500  # of opposite paths, for each series
_POOLED_ERRORS = 2  # a series' own scale leans towards the common one, as if by so many errors
_ONE_DEVIATION = 0.6827  # the level of an interval that wide
_STREAKY = 0.7  # a correlation between neighbouring errors


def _rooted(counts: Floats) -> Floats:
    """Anscombe's transform."""
    return np.sqrt(counts + 3 / 8)


def _squared(roots: Floats) -> Floats:
    return np.maximum(np.square(np.maximum(roots, 0)) - 3 / 8, 0)


def _whole(roots: Floats) -> Floats:
    return np.round(_squared(roots))


_STEADY_SCALES: dict[str, tuple[Inverse, Inverse]] = {
    "poisson": (_rooted, _squared),
    "gamma": (np.log, np.exp),
}
"""On which a family's noise has one size, and the way back."""


@dataclass(frozen=True, eq=False)
class FormulaForecaster:
    predictor: Predictor
    axis: TimeAxis = field(init=False)
    left: LeftSide = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "axis", _axis_of(self.design, self.predictor.by))
        object.__setattr__(self, "left", LeftSide.of(self.design))
        name = quoted(self.response)
        if self.predictor.likelihood.quantile is not None:
            raise OptionError(NO_QUANTILES.format(as_typed("--quantile", "loss=Quantile()")))
        if self.design.kinds.get(self.response) != "number":
            raise OptionError(f"A forecast continues numbers, and {name} is not. Write an event as 0 and 1.")
        if (self.response, 0) in reads(self._terms):
            raise OptionError(f"The terms use {name} at the very time to forecast. Use only lags of it.")

    @property
    def design(self) -> Design:
        return self.predictor.design

    @property
    def response(self) -> str:
        return self.left.column

    @cached_property
    def _terms(self) -> list[Node]:
        """All that a prediction reads."""
        design = self.design
        others = columns_behind(self.predictor.other_columns, design.label_columns)
        return [design.lags.get(name) or Name(name) for name in (*design.predictors, *others)]

    @cached_property
    def lags(self) -> dict[str, list[int]]:
        """Each column that it reads, with how many steps back."""
        found: dict[str, set[int]] = {}
        for column, back in reads([self.design.formula.responses[0].node, *self._terms]):
            found.setdefault(column, set()).add(back)
        return {column: sorted(backs) for column, backs in found.items()}

    @property
    def reach(self) -> int:
        return max(map(max, self.lags.values()))

    @property
    def depth(self) -> int:
        """Enough to fill a gap, and for a few backtests."""
        return 2 * self.reach + 24

    @property
    def other_columns(self) -> Mapping[str, Sequence[int]]:
        own = (self.response, self.axis.time, *self.axis.series)
        return {column: lags for column, lags in self.lags.items() if column not in own}

    @property
    def _feeds_back(self) -> bool:
        return max(self.lags[self.response]) > 0

    @property
    def _family(self) -> str | None:
        likelihood = self.predictor.likelihood
        return likelihood.kind.lower() if likelihood.link_name else None

    @property
    def _scales(self) -> tuple[Inverse, Inverse | None]:
        """From the level to the scale of the errors, and from there to the response."""
        is_plain = not (self.left.differences or self.left.restore)
        steady = _STEADY_SCALES.get(self._family or "") if is_plain else None
        return steady or (np.asarray, self.left.restore)

    @np.errstate(all="ignore")
    def paths(self, histories: Histories, steps: int) -> Paths:
        level, notes = self._noted_levels(histories, steps)
        steadied, restore = self._scales
        if restore is _squared and not np.any(histories.values % 1 > 0):
            restore = _whole
        mean = self.left.restore(level) if self.left.restore else level
        if self._needs_paths:
            mean = np.where(np.isnan(level), np.nan, self._simulated_mean(histories, steps))
        is_made, centre = np.isfinite(mean), steadied(level)
        notes["no forecast: the formula's paths blow up or leave its domain"] = ~is_made & ~np.isnan(level)
        has_gap = np.isnan(histories.values[:, histories.depth - max(self.lags[self.response]) :]).any(axis=1)
        notes["a gap in the history was filled by the model"] = is_made & has_gap.reshape(-1, 1)
        if self._family == "binomial":
            notes["no interval: the forecast is a chance"], centre = is_made, centre * np.nan
        scales, streak = self._one_step(histories)
        notes["its errors run in streaks, so the interval may be too narrow"] = is_made & (streak > _STREAKY)
        doubt = np.abs(steadied(self._levels(histories, steps, self._raised(streak))) - centre)
        fits = self.predictor.fits.values()
        optimism = np.sqrt(sum(fit.n for fit in fits) / max(sum(fit.df_resid for fit in fits), 1))
        mean = np.where(is_made, mean, np.nan)
        return Paths(mean, centre, optimism * scales[:, None], restore, notes, np.nan_to_num(doubt))

    @np.errstate(all="ignore")
    def errors(self, histories: Histories, steps: int) -> StepErrors:
        errors, series, origins = self._backtests(histories, steps, sampled=True)
        scaled = errors / self._one_step(histories)[0][series, None]
        remaining = self._persistence(histories) ** (errors.shape[1] / max(self.reach, 1))
        return StepErrors.of(scaled, origins, remaining / 2)

    def _persistence(self, histories: Histories) -> float:
        """The share of a shift in the whole past that shows in the next value. At one, errors build up."""
        shift, made = 1e-4 * np.nanmean(np.abs(histories.values)), []
        for each in (0, shift):
            recursion = Recursion(self.design, self.left, histories, self.reach + 1, 0)
            recursion.shift_past(each)
            level = recursion.level_of(self._predicted(recursion.batch(self._terms, 0)), 0)
            made.append(self.left.restore(level) if self.left.restore else level)
        shares = np.abs(made[1] - made[0]) / shift
        shares = shares[np.isfinite(shares)]
        return min(float(np.median(shares)), 1.0) if len(shares) else float(self._feeds_back)

    def _noted_levels(self, histories: Histories, steps: int) -> tuple[Floats, dict[str, Mask]]:
        """With the predictor's notes, but for those of ranges that every forecast leaves."""
        count, notes = len(histories.labels), dict[str, Mask]()
        offsets = iter(range(self._first_offset(histories), steps + 1))
        were_blocked, expected = np.zeros(count, bool), (self.axis.time, *self.design.lags)

        def noted(batch: Batch) -> Floats:
            predicted, step = self.predictor(batch), next(offsets) - 1
            if step >= 0:
                still = were_blocked & predicted.notes.blocked  # these keep the note of the first cause
                for mask in notes.values():
                    mask[still, step] = mask[still, step - 1]
                for rows, reason, _ in predicted.notes.entries:
                    if reason in predicted.notes.blocking or not reason.startswith(expected):
                        mask = notes.setdefault(reason, np.zeros((count, steps), bool))
                        mask[rows[~still[rows]], step] = True
                were_blocked[:] = predicted.notes.blocked
            return predicted.columns["prediction"]

        return self._levels(histories, steps, noted), notes

    def _predicted(self, batch: Batch) -> Floats:
        return self.predictor(batch).columns["prediction"]

    def _first_offset(self, histories: Histories) -> int:
        """That of the earliest gap among the lags of the response, or else of the first step."""
        reach = max(self.lags[self.response])
        gaps = np.isnan(histories.values[:, histories.depth - reach :]).any(axis=0)
        return 1 - reach + int(gaps.argmax()) if gaps.any() else 1

    def _recursion(self, histories: Histories, steps: int, copies: int = 1) -> Recursion:
        back = min(histories.depth, self.reach + 1 - self._first_offset(histories))
        return Recursion(self.design, self.left, histories, max(back, 1), steps, copies)

    def _levels(
        self, histories: Histories, steps: int, predict: Callable[[Batch], Floats], first: int | None = None
    ) -> Floats:
        """With no noise: a row for each series, and a column for each step."""
        recursion = self._recursion(histories, steps)
        offsets = range(self._first_offset(histories) if first is None else first, steps + 1)
        levels = [recursion.record(each, predict(recursion.batch(self._terms, each))) for each in offsets]
        return np.column_stack(levels[-steps:])

    def _raised(self, streak: float) -> Callable[[Batch], Floats]:
        """Predictions that are one standard error too high. Errors in streaks tell less about θ."""
        if any(refusal(fit, "confidence", _ONE_DEVIATION) for fit in self.predictor.fits.values()):
            return self._predicted
        predictor = self.predictor.with_interval("confidence", _ONE_DEVIATION)

        def raised(batch: Batch) -> Floats:
            columns = predictor(batch).columns
            error = np.nan_to_num(columns["upper"] - columns["lower"]) / 2
            return np.asarray(columns["prediction"] + error * np.sqrt((1 + streak) / (1 - streak)))

        return raised

    @property
    def _needs_paths(self) -> bool:
        """Whether noise moves the mean. It does not where all is linear, and a target has allowed for it."""
        if self.design.target or (self._family and not self._feeds_back):
            return False

        def is_linear(node: Node) -> bool:
            return is_linear(node.inner) if isinstance(node, Lagged) else isinstance(node, Name)

        formula = self.design.formula
        terms = (
            formula.responses,
            *formula.terms,
            *((factor,) for factor in (*formula.offsets, *formula.slope_factors)),
        )
        fed = [[f.node for f in term if self.response in dict(reads([f.node]))] for term in terms]
        return bool(self._family) or not all(len(nodes) <= 1 and all(map(is_linear, nodes)) for nodes in fed)

    def _simulated_mean(self, histories: Histories, steps: int) -> Floats:
        """Over paths that feed on draws from the model's own noise. The draws are the same on every call."""
        from scipy.special import ndtr

        count, first = len(histories.labels), self._first_offset(histories)
        pairs = int(np.clip(_PATHS // (2 * count), *_PAIRS))
        predictor = self.predictor.with_distributions() if self._family else self.predictor
        predictor.check()
        recursion, means = self._recursion(histories, steps, 2 * pairs), []
        for offset, normal in enumerate(_opposite_normals(steps + 1 - first, pairs), first):
            batch, draws = recursion.batch(self._terms, offset), np.tile(normal, count)
            predicted = predictor(batch)
            centre = predicted.columns["prediction"]
            if predicted.distribution:
                drawn = predicted.distribution.quantile(ndtr(draws))
            else:
                drawn = centre + self._sigmas(batch) * draws
            recursion.record(offset, drawn)
            level = recursion.level_of(centre if self._family else drawn, offset)
            values = (self.left.restore(level) if self.left.restore else level).reshape(count, -1)
            is_defined = ~np.isnan(values)
            mean = np.where(is_defined, values, 0).sum(axis=1) / is_defined.sum(axis=1)
            means.append(np.where(is_defined.mean(axis=1) >= 0.95, mean, np.nan))
        return np.column_stack(means[-steps:])

    def _sigmas(self, batch: Batch) -> Floats:
        """Of a row of typical weight."""
        fits = self.predictor.fits
        sigmas = {label: fit.sigma / np.sqrt(fit.training.typical_weight) for label, fit in fits.items()}
        if not self.predictor.by:
            return np.array(list(sigmas.values()))
        codes, labels = batch.levels(self.predictor.by)
        return np.asarray(np.array([sigmas.get(label, np.nan) for label in labels])[codes])

    def _backtests(
        self, histories: Histories, steps: int, sampled: bool = False
    ) -> tuple[Floats, Ints, Ints]:
        """The errors at each step from the latest origins of each series, with those series and periods."""
        depth, count = self.reach + 1, len(histories.labels)
        room = histories.depth - int(np.isfinite(histories.values).any(axis=0).argmax()) - self.reach
        steps = max(1, min(steps, room // 3))
        most = max(1, min(room, steps + int(np.clip(_CELLS // (count * (steps + depth)), *_ORIGINS))))
        every = 1 + count * most * (steps + depth) // (2 * _CELLS) if sampled else 1
        chosen = np.arange(0, count, every)
        series, back = chosen.repeat(most), np.tile(np.arange(1, most + 1), len(chosen))
        past = histories.earlier(series, back, depth, steps)
        actual = Evaluator(self.design, past.rows(np.arange(1, steps + 1))).numbers(self.left.level)
        steadied = self._scales[0]
        errors = steadied(actual.reshape(-1, steps)) - steadied(self._levels(past, steps, self._predicted, 1))
        return np.where(np.isfinite(errors), errors, np.nan), series, past.ends

    def _one_step(self, histories: Histories) -> tuple[Floats, float]:
        """The size of each series' errors one step ahead, and the correlation of neighbouring errors."""
        errors = self._backtests(histories, 1)[0].reshape(len(histories.labels), -1)
        counts, errors = np.isfinite(errors).sum(axis=1), np.nan_to_num(errors)
        squares = np.square(errors).sum(axis=1)
        if not (is_measured := squares > 0).any():
            return np.ones(len(errors)), 0.0
        logs, counts = np.log(np.where(is_measured, squares / counts, 1)) / 2, counts * is_measured
        common = np.average(logs, weights=counts)
        scales = np.exp((counts * logs + _POOLED_ERRORS * common) / (counts + _POOLED_ERRORS))
        errors = errors / scales[:, None]
        streak = (errors[:, 1:] * errors[:, :-1]).sum() / np.square(errors).sum()
        return scales, float(np.clip(streak, 0, 0.99))


def _axis_of(design: Design, by: str | None) -> TimeAxis:
    """Groups that have their own models are series too."""
    if not (timeline := design.timeline):
        raise OptionError(
            f"This model knows no time, so it cannot forecast. Fit it with {as_typed('--time', 'time=')}, "
            "or use predict on rows that hold the future values."
        )
    if timeline.step is None:
        raise OptionError(
            f"The times in {quoted(timeline.time)} have no regular step, so there is no next one. "
            "Use predict on rows that hold the times to come."
        )
    series = columns_behind(filter(None, [timeline.series or by]), design.label_columns)
    return TimeAxis(timeline.time, tuple(name for name in series if name != timeline.time), timeline.step)


def _opposite_normals(steps: int, pairs: int) -> Floats:
    """A row for each step. Each has the mean 0 and the variance 1, and runs of rows are uncorrelated."""
    random = np.random.default_rng(0)
    blocks = [random.normal(size=(pairs, min(pairs, steps - start))) for start in range(0, steps, pairs)]
    draws = np.vstack([np.linalg.qr(block)[0].T for block in blocks]) * np.sqrt(pairs)
    return np.hstack([draws, -draws])

"""Sentences about effects and noise. They tell what the model predicts, never what causes what."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ordinate.design.questions.inverse import inverse_of
from ordinate.display.plots.drawing.scales import Scale, scale_of
from ordinate.display.plots.effects.curves import USUAL, Curve, Effect
from ordinate.display.plots.effects.heat_map import Surface
from ordinate.display.plots.profiles import Profiler
from ordinate.display.plots.rows import floats
from ordinate.fitted.fit import Fit
from ordinate.fitted.predictive.noise import with_predictions
from ordinate.fitted.separated import outcomes_of_levels
from ordinate.kernels.pair import Floats
from ordinate.model.diagnosis import Diagnosis
from ordinate.model.text.summary import where_less_sure
from ordinate.model.text.target_summary import driver_size
from ordinate.text import listed
from ordinate.training.noise.contrast import contrast_of

_MOST_NAMED = 3
_FEW_VALUES = 20  # of a number, for a sentence to keep to them
_ENOUGH_ROWS = 3  # in a cell of a heat map, for a sentence to point at it
_PREDICTED = "the levels that have a prediction"
_AGAINST = " ({} against {})"
_WIGGLE = 0.2  # a turn smaller than this share of the curve's height is not worth telling
_MOSTLY = 0.5  # of that height. With its ends this far apart, a curve mostly rises or falls


def _capitalised(words: str) -> str:
    return words[0].upper() + words[1:]


def _is_flat(scale: Scale, heights: Floats) -> bool:
    return bool(np.ptp(heights) <= scale.resolution * np.abs(heights).max())


def _goes_one_way(heights: Floats, slack: float) -> bool:
    """Whether the curve is monotone, apart from setbacks of at most `slack`."""
    rising = heights if heights[-1] >= heights[0] else -heights
    return bool((np.maximum.accumulate(rising) - rising).max() <= slack)


def _move(scale: Scale, start: float, end: float, manner: str = "") -> str:
    move = f"{'rises' if end > start else 'falls'} by {scale.amount(start, end)}{manner}"
    return move + scale.ends(" (from {} to {})", start, end)


def _about(profiler: Profiler, column: str, grid: Sequence[float], place: int) -> str:
    """A number is rounded to two digits of the grid's length, but not to a zero that is off the grid."""
    value = grid[place]
    if column not in profiler.fit.design.parts and len(profiler.values(column)) > _FEW_VALUES:
        size = np.ptp(grid) if min(grid) <= 0 <= max(grid) else min(np.ptp(grid), abs(value))
        value = float(np.round(value, 1 - math.floor(math.log10(size))))
    return f"about {profiler.spelled(column, value)}"


def _shape_in_words(effect: Effect, curve: Curve) -> str:
    """Whether the curve is flat, monotone, turns once, or does none of these, ignoring small wiggles."""
    heights, scale = curve.averages.values, scale_of(effect.profiler.fit)
    slack, (start, end) = _WIGGLE * np.ptp(heights), heights[[0, -1]]
    if _is_flat(scale, heights):
        return "does not change"
    if _goes_one_way(heights, slack):
        return _move(scale, start, end, "" if _goes_one_way(heights, 1e-9 * slack) else " overall")
    top, bottom = int(heights.argmax()), int(heights.argmin())
    places = {j: _about(effect.profiler, effect.column, curve.x, j) for j in (top, bottom)}
    is_brief = len(effect.curves) > 2
    for turn in () if is_brief else (top, bottom):
        legs = heights[: turn + 1], heights[turn:]
        if all(_goes_one_way(leg, slack) and abs(leg[-1] - leg[0]) > slack for leg in legs):
            before, after = _move(scale, start, heights[turn]), _move(scale, heights[turn], end)
            return f"{before} until {places[turn]}, then {after}"
    if abs(end - start) >= _MOSTLY * np.ptp(heights):
        return _move(scale, start, end, " overall") + ", with ups and downs on the way" * (not curve.held)
    low, high = heights[bottom], heights[top]
    if curve.held:
        return f"goes up and down by {scale.amount(low, high)}"
    shape = f"goes up and down, with its highest point {scale.amount(low, high)} above its lowest"
    shape += scale.ends(_AGAINST, high, low)
    return f"{shape}. It is highest at {places[top]} and lowest at {places[bottom]}"


def _size_of_driver(effect: Effect) -> float:
    """Zero unless the effect moves just the columns of one driver."""
    moving = set(effect.profiler.whole_names([*effect.columns, *effect.carried], ()))
    sizes = (driver.importance for driver in effect.profiler.drivers if moving == set(driver.columns))
    return next(sizes, None) or 0.0


def _told(effect: Effect, curve: Curve) -> Curve:
    """The middle nine tenths of the rows, since the ends rest on few; unless the ends are what matters."""
    profiler, column, x = effect.profiler, effect.column, np.array(curve.x)
    if len(values := profiler.values(column)) <= _FEW_VALUES and np.isin(x, values).any():
        curve, x = curve.take(np.flatnonzero(np.isin(x, values)).tolist()), x[np.isin(x, values)]
    ends = profiler.quantiles(column, USUAL)
    usual = curve.take(np.flatnonzero((ends[0] <= x) & (x <= ends[-1])).tolist())
    if len(usual.x) < 2 or column in profiler.fit.design.parts or column in effect.changes.carried:
        return curve
    height = np.ptp(usual.averages.values)
    is_in_the_ends = height < min(_size_of_driver(effect), np.ptp(curve.averages.values) / 2)
    return curve if is_in_the_ends else usual


def _where(profiler: Profiler, held: dict[str, Any]) -> str:
    return "".join(f" where {name} is {profiler.spelled(name, value)}" for name, value in held.items())


def _along_numbers(effect: Effect, curves: list[Curve]) -> str:
    """Each curve is followed only as far as it has rows."""
    profiler, column, shapes = effect.profiler, effect.column, dict[str, list[str]]()
    for curve in (own for own in curves if len(own.x) > 1):
        span = " to ".join(profiler.spelled(column, curve.x[j]) for j in (0, -1))
        shapes.setdefault(span, []).append(_shape_in_words(effect, curve) + _where(profiler, curve.held))
    subject = scale_of(profiler.fit).subject
    return " ".join(
        f"As {column} goes from {span}, {subject} {'; it '.join(own)}." for span, own in shapes.items()
    )


def _along_levels(effect: Effect, curve: Curve) -> str:
    profiler, column, heights = effect.profiler, effect.column, curve.averages.values
    scale, count = scale_of(profiler.fit), len(curve.x)
    if count < 2:
        return ""
    lead = scale.subject
    if count < profiler.count_values(column):
        is_cut = count == len(effect.changes.given[column])
        lead = f"among {f'the {count} commonest levels' if is_cut else _PREDICTED}, {lead}"
    elif column in profiler.fit.likelihood.levels_left_out:
        lead = f"among {_PREDICTED}, {lead}"
    lead = _capitalised(lead)
    if _is_flat(scale, heights):
        return f"{lead} does not change with {column}."
    top, bottom = (profiler.spelled(column, curve.x[j]) for j in (heights.argmax(), heights.argmin()))
    low, high = heights.min(), heights.max()
    gap, ends = scale.amount(low, high), scale.ends(_AGAINST, high, low)
    if count == 2:
        return f"{lead} is {gap} higher where {column} is {top} than where it is {bottom}{ends}."
    return f"{lead} is highest where {column} is {top}: {gap} above the lowest{ends}, where it is {bottom}."


def _crossed_levels(effect: Effect) -> str:
    """The two commonest levels, wherever both have rows."""
    profiler, column, gaps = effect.profiler, effect.column, []
    scale, names = scale_of(profiler.fit), list(profiler.shown_levels(column, 2))
    for curve in effect.curves:
        heights = dict(zip(effect.names(curve), curve.averages.values))
        if len(names) == 2 and heights.keys() >= set(names):
            gaps.append(scale.change(*(heights[name] for name in names)) + _where(profiler, curve.held))
    if not gaps:
        return ""
    return (
        f"With {column} at {names[1]} rather than {names[0]}, {scale.subject} {scale.changes} {listed(gaps)}."
    )


def _cell(surface: Surface, cell: int) -> str:
    profiler, (row, place) = surface.profiler, divmod(cell, len(surface.across.values))
    return " and ".join(
        f"{bins.column} is {_about(profiler, bins.column, bins.values, j)}"
        if bins.is_rough
        else f"{bins.column} is {profiler.spelled(bins.column, bins.values[j])}"
        for bins, j in ((surface.across, place), (surface.up, row))
    )


def _over_surface(surface: Surface) -> str:
    scale, enough = scale_of(surface.profiler.fit), min(_ENOUGH_ROWS, surface.counts.max())
    cells = np.flatnonzero(surface.counts >= max(enough, 1))
    if len(cells) < 2 or _is_flat(scale, heights := surface.heights.flat[cells]):
        return ""
    top, bottom = (_cell(surface, int(cells[j])) for j in (heights.argmax(), heights.argmin()))
    low, high = heights.min(), heights.max()
    lead = scale.subject
    if any(bins.is_cut(surface.profiler) for bins in (surface.across, surface.up)):
        lead = f"among the levels shown, {lead}"
    gap = f"{scale.amount(low, high)} above the lowest{scale.ends(_AGAINST, high, low)}"
    return f"{_capitalised(lead)} is highest where {top}. That is {gap}, which is where {bottom}."


def noise_sentence(fit: Fit, found: Diagnosis | None) -> str:
    """Where predictions are less sure. Empty if the model has no noise that varies."""
    sentence, design = _on_the_noise(fit, found), fit.design
    if sentence and inverse_of(design):
        sentence += f" This is on the scale of {design.formula.responses[0].label}."
    return sentence


def _on_the_noise(fit: Fit, found: Diagnosis | None) -> str:
    if fit.noise is None or fit.noise.learned or not fit.noise.columns:
        return where_less_sure(fit) or ""
    if found is None:
        return f"How sure a prediction is depends on {listed(fit.noise.columns)}."
    profiler = Profiler(found)
    batch = with_predictions(profiler.sample_batch, floats(profiler.sampled_rows, "fitted"))
    return contrast_of(fit.noise.design, batch, fit.noise.sigmas(batch), profiler.represented)


def _partners(effect: Effect) -> list[str]:
    """The columns that share a term with the effect's, strongest first."""
    profiler, moving = effect.profiler, {*effect.columns, *effect.carried}
    found = {name for own in profiler.terms.values() if moving.intersection(own) for name in own} - moving
    return [name for name in profiler.strongest if name in found]


def _what_the_average_hides(effect: Effect, curves: list[Curve]) -> str:
    """An average can be far smaller than the moves of single rows, which are what a driver measures."""
    profiler, size, partners = effect.profiler, _size_of_driver(effect), _partners(effect)
    depends = listed([*partners[:_MOST_NAMED], *["other columns"] * (len(partners) > _MOST_NAMED)])
    if np.ptp(curves[0].averages.values) >= size:
        return f"The effect can differ with {depends}." if partners and not curves[0].held else ""
    if parts := [name for name in profiler.fit.design.parts if name in effect.carried]:
        cause = f"much of that comes from {listed(parts)}"
    elif partners:
        cause = f"the move depends on {depends}"
    else:
        cause = "much of that comes from values that are not shown apart here"
    typical = driver_size(profiler.fit, size)
    return f"The average hides more: a single row's prediction typically moves by {typical}, and {cause}."


def effect_sentence(effect: Effect | Surface) -> str:
    """Empty if the model cannot predict along the term."""
    profiler, hidden = effect.profiler, ""
    if isinstance(effect, Surface):
        sentence = _over_surface(effect)
    elif not effect.curves:
        return ""
    else:
        curves = [curve if effect.levels else _told(effect, curve) for curve in effect.curves]
        if effect.columns[1:]:
            sentence = _crossed_levels(effect) if effect.levels else _along_numbers(effect, curves)
        elif effect.levels or len(profiler.values(effect.column)) == 2:
            sentence = _along_levels(effect, curves[0])
        else:
            sentence = _along_numbers(effect, curves)
        hidden = _what_the_average_hides(effect, curves)
        if share := curves[0].averages.left_out:
            sentence += f" This leaves out {share:.0%} of the rows, for which the data cannot tell."
    if not sentence:
        return ""
    if left_out := [own for name in effect.columns for own in outcomes_of_levels(profiler.fit, name)]:
        sentence += f" That leaves out {listed(left_out, _MOST_NAMED)}."
    if carried := profiler.whole_names(effect.carried, effect.columns):
        verb = "change too, as they do" if carried[1:] else "changes too, as it does"
        sentence += f" Here {listed(carried, _MOST_NAMED)} {verb} in the data."
    return f"{sentence} {hidden}".strip()

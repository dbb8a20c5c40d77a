"""Sentences about effects and noise. They tell what the model predicts, never what causes what."""

import math
from typing import Any

import numpy as np

from ordinate.design.inverse import inverse_of
from ordinate.display.plots.effects import curves_of, is_heat_map
from ordinate.display.plots.heat_map import Surface
from ordinate.display.plots.profiles import Profiler
from ordinate.display.plots.rows import floats
from ordinate.display.plots.scales import Means, Scale, scale_of
from ordinate.fitted.fit import Fit
from ordinate.fitted.links import LogitLink
from ordinate.fitted.noise import with_predictions
from ordinate.fitted.separated import outcomes_of_levels
from ordinate.formula.terms import term_columns
from ordinate.kernels.pair import Floats
from ordinate.model.diagnosis import Diagnosis
from ordinate.model.text.summary import where_less_sure
from ordinate.text import listed, number
from ordinate.training.noise.contrast import contrast_of

_MOST_LEVELS = 30  # as many as the report's picture has room for
_MOST_PARTNERS = 3
_ENOUGH_ROWS = 3  # in a cell of a heat map, for a sentence to point at it
_AGAINST = " ({} against {})"
_WIGGLE = 0.05  # a turn smaller than this share of the curve's height is not worth telling


def _value(profiler: Profiler, column: str, value: Any) -> str:
    design = profiler.fit.design
    if profiler.is_category(column) or design.kinds[column] != "number" or column in design.parts:
        return profiler.label(column, value)
    return number(value, 4 if abs(value) < 1e9 else 12)


def _usual_values(profiler: Profiler, column: str) -> Floats:
    """A grid over the middle nine tenths of the rows, since a curve's ends rest on few of them."""
    ends = profiler.quantiles(column, [0.05, 0.95])
    if not ends[0] < ends[-1] or column in profiler.fit.design.parts:
        return profiler.grid(column)
    return np.linspace(ends[0], ends[-1], 200)


def _is_flat(scale: Scale, heights: Floats) -> bool:
    return bool(np.ptp(heights) <= scale.resolution * np.abs(heights).max())


def _goes_one_way(heights: Floats, slack: float) -> bool:
    """Whether the curve is monotone, apart from setbacks of at most `slack`."""
    rising = heights if heights[-1] >= heights[0] else -heights
    return bool((np.maximum.accumulate(rising) - rising).max() <= slack)


def _move(scale: Scale, start: float, end: float, manner: str = "") -> str:
    move = f"{'rises' if end > start else 'falls'} by {scale.amount(start, end)}{manner}"
    return move + scale.ends(" (from {} to {})", start, end)


def _rounded(grid: Floats, place: int) -> float:
    """To two digits of the grid's length."""
    return float(np.round(grid[place], 1 - math.floor(math.log10(np.ptp(grid)))))


def _shape_in_words(profiler: Profiler, column: str, grid: Floats, heights: Floats) -> str:
    """Whether the curve is flat, monotone, turns once, or does none of these, ignoring small wiggles."""
    scale, slack = scale_of(profiler.fit), _WIGGLE * np.ptp(heights)
    if _is_flat(scale, heights):
        return "does not change"
    if _goes_one_way(heights, slack):
        return _move(scale, heights[0], heights[-1], "" if _goes_one_way(heights, 0) else " overall")
    for turn in (int(heights.argmax()), int(heights.argmin())):
        if _goes_one_way(heights[: turn + 1], slack) and _goes_one_way(heights[turn:], slack):
            place = grid[turn] if column in profiler.fit.design.parts else _rounded(grid, turn)
            before, after = _move(scale, heights[0], heights[turn]), _move(scale, heights[turn], heights[-1])
            return f"{before} until about {_value(profiler, column, float(place))}, then {after}"
    low, high = heights.min(), heights.max()
    shape = f"goes up and down, with its highest point {scale.amount(low, high)} above its lowest"
    return shape + scale.ends(_AGAINST, high, low)


def _along_numbers(profiler: Profiler, column: str, second: str | None) -> str:
    grid, shapes = _usual_values(profiler, column), []
    for held, _, _ in curves_of(profiler, second):
        varied = {column: grid} | {name: [value] * len(grid) for name, value in held.items()}
        heights = profiler.predicted(varied)["prediction"]
        if not np.isfinite(heights).all():
            return ""
        shapes.append(_shape_in_words(profiler, column, grid, heights) + _where(profiler, held))
    start, end = (_value(profiler, column, float(value)) for value in grid[[0, -1]])
    return f"As {column} goes from {start} to {end}, {scale_of(profiler.fit).subject} {'; it '.join(shapes)}."


def _where(profiler: Profiler, held: dict[str, Any]) -> str:
    return "".join(f" where {name} is {_value(profiler, name, value)}" for name, value in held.items())


def _along_levels(profiler: Profiler, column: str) -> str:
    scale, levels = scale_of(profiler.fit), profiler.commonest(column)[:_MOST_LEVELS]
    heights = profiler.predicted({column: levels})["prediction"]
    levels, heights = [v for v, h in zip(levels, heights) if np.isfinite(h)], heights[np.isfinite(heights)]
    if len(levels) < 2:
        return ""
    is_whole = len(levels) >= profiler.count_levels(column)
    lead = scale.subject if is_whole else f"among {len(levels)} of the commonest levels, {scale.subject}"
    if is_whole and column in profiler.fit.likelihood.levels_left_out:
        lead = f"among the levels that have a prediction, {lead}"
    lead = lead[0].upper() + lead[1:]
    if _is_flat(scale, heights):
        return f"{lead} does not change with {column}."
    top, bottom = (profiler.label(column, levels[place]) for place in (heights.argmax(), heights.argmin()))
    low, high = heights.min(), heights.max()
    gap, ends = scale.amount(low, high), scale.ends(_AGAINST, high, low)
    if len(levels) == 2:
        return f"{lead} is {gap} higher where {column} is {top} than where it is {bottom}{ends}."
    return f"{lead} is highest where {column} is {top}: {gap} above the lowest, {bottom}{ends}."


def _crossed_levels(profiler: Profiler, column: str, second: str) -> str:
    scale, levels, gaps = scale_of(profiler.fit), profiler.commonest(column)[:2], []
    for held, _, _ in curves_of(profiler, second):
        varied = {column: levels} | {name: [value] * len(levels) for name, value in held.items()}
        heights = profiler.predicted(varied)["prediction"]
        if len(levels) == 2 and np.isfinite(heights).all():
            gaps.append(scale.change(heights[0], heights[1]) + _where(profiler, held))
    if not gaps:
        return ""
    first, other = (profiler.label(column, value) for value in levels)
    return f"With {column} at {other} rather than {first}, {scale.subject} {scale.changes} {listed(gaps)}."


def _cell(profiler: Profiler, surface: Surface, cell: int) -> str:
    row, place = divmod(cell, len(surface.across.values))
    return " and ".join(
        f"{bins.column} is about {_value(profiler, bins.column, _rounded(np.array(bins.values), j))}"
        if bins.reach and bins.column not in profiler.fit.design.parts
        else f"{bins.column} is {_value(profiler, bins.column, bins.values[j])}"
        for bins, j in ((surface.across, place), (surface.up, row))
    )


def _over_surface(profiler: Profiler, term: str) -> str:
    link, surface = profiler.fit.link, Surface.of(profiler, term, _MOST_LEVELS)
    if not surface.counts.any():
        return ""
    heights = np.where(surface.counts >= min(_ENOUGH_ROWS, surface.counts.max()), surface.heights, 0).ravel()
    top, bottom = int(heights.argmax()), int(heights.argmin())
    columns = [surface.across.column, surface.up.column]
    subject = link.response if isinstance(link, LogitLink) else f"predicted {link.response}"
    moves = [
        f"{verb} {subject} most, by {link.amount(heights[j])}, where {_cell(profiler, surface, j)}."
        for verb, j, sign in (("raise", top, 1), ("lower", bottom, -1))
        if sign * heights[j] > 0
    ]
    if not moves:
        return ""
    terms = [term_columns(term) for term in profiler.fit.design.formula.terms]
    groupings = [grouping.name for grouping in profiler.fit.design.formula.groupings]
    alone = [column for column in columns if [column] in terms or column in groupings]
    sentence = f"Together, {listed(columns)} {' They '.join(moves)}"
    if not alone:
        return sentence
    return f"{sentence} This comes on top of what {alone[0] if len(alone) == 1 else 'each'} does alone."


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
    return contrast_of(fit.noise.design, batch, fit.noise.sigmas(batch), profiler.copies)


def effect_sentence(profiler: Profiler, term: str) -> str:
    """Empty if the model cannot predict along the term."""
    if is_heat_map(profiler, term):
        return _over_surface(profiler, term)
    columns = profiler.columns_of(term)
    column, second = columns[0], columns[1] if len(columns) > 1 else None
    if not profiler.is_category(column):
        sentence = _along_numbers(profiler, column, second)
    elif second:
        sentence = _crossed_levels(profiler, column, second)
    else:
        sentence = _along_levels(profiler, column)
    if sentence and (left_out := [own for name in columns for own in outcomes_of_levels(profiler.fit, name)]):
        sentence += f" That leaves out {listed(left_out, _MOST_PARTNERS)}."
    crossed = (own for own in profiler.terms.values() if set(own) & set(columns))
    partners = dict.fromkeys(name for own in crossed for name in own if name not in columns)
    if sentence and len(partners) > _MOST_PARTNERS:
        sentence += f" This is for a typical row; it may differ with {listed(partners, _MOST_PARTNERS)}."
    elif sentence and partners:
        held = [f"{name} is {_value(profiler, name, profiler.typical[name][0])}" for name in partners]
        sentence += f" This is where {listed(held)}; elsewhere it may differ."
    exposures = [name for name in profiler.exposures if name not in columns]
    if sentence and exposures and isinstance(scale_of(profiler.fit), Means):
        held = [f"{name} is {_value(profiler, name, profiler.typical[name][0])}" for name in exposures]
        sentence += f" These figures are for a row where {listed(held)}."
    return sentence

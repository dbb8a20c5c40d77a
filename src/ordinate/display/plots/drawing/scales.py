"""How the heights of an effect are drawn and told: as changes, as means under a log link, or as chances."""

import math
from dataclasses import dataclass

from matplotlib.axis import Axis

from ordinate.display.plots.drawing.labels import short
from ordinate.fitted.fit import Fit
from ordinate.fitted.links import Link, LogitLink, LogLink, percentage, points
from ordinate.text import number

_LEAST_FACTOR = 2  # a smaller ratio is told as a percentage


@dataclass(frozen=True)
class Scale:
    """Heights are on the scale of the formula's left side, and only their differences are told."""

    link: Link

    changes = "differs by"
    resolution = 1e-12  # heights that differ by less than this share are told as equal

    @property
    def subject(self) -> str:
        return f"predicted {self.link.response}"

    @property
    def title(self) -> str:
        return short(self.link.response) + (", against the average" if isinstance(self.link, LogLink) else "")

    def amount(self, start: float, end: float) -> str:
        """The size of a move, without its sign."""
        return self.link.amount(end - start)

    def change(self, start: float, end: float) -> str:
        """What follows the verb `changes`."""
        return self.link.signed(end - start)

    def ends(self, template: str, *heights: float) -> str:
        """Words that give the heights themselves, if those mean anything to a reader."""
        return ""


@dataclass(frozen=True)
class MeanScale(Scale):
    """Heights are means, which terms multiply."""

    changes = "goes"
    resolution = 1e-5

    @property
    def title(self) -> str:
        return f"Mean {short(self.link.response)}"

    def value(self, height: float) -> str:
        return number(height, 3)

    def amount(self, start: float, end: float) -> str:
        low, high = sorted((start, end))
        if high < _LEAST_FACTOR * low:
            return self.link.amount(math.log(end / start))
        return f"a factor of {number(high / low, 2) if high < 1000 * low else 'over 1,000'}"

    def change(self, start: float, end: float) -> str:
        return self.ends("from {} to {}", start, end)

    def ends(self, template: str, *heights: float) -> str:
        return template.format(*map(self.value, heights))

    def mark(self, axis: Axis) -> None:
        pass


@dataclass(frozen=True)
class ChanceScale(MeanScale):
    link: LogitLink

    @property
    def subject(self) -> str:
        return f"the predicted chance of {self.link.event}"

    @property
    def title(self) -> str:
        return f"Chance of {short(self.link.event)}"

    def value(self, height: float) -> str:
        return percentage(height)

    def amount(self, start: float, end: float) -> str:
        return points(abs(end - start))

    def mark(self, axis: Axis) -> None:
        mark_chances(axis)


def mark_chances(axis: Axis) -> None:
    axis.set_major_formatter(lambda chance, _: f"{round(100 * chance, 10) + 0.0:g}%".replace("-", "−"))


def scale_of(fit: Fit) -> Scale:
    if isinstance(link := fit.link, LogitLink):
        return ChanceScale(link)
    return MeanScale(link) if fit.likelihood.link_name else Scale(link)

"""Gaussian noise that moves with the endogenous columns, but not with their instruments."""

import math
from dataclasses import dataclass, replace

from ordinate.fitted.likelihoods.base import Facts
from ordinate.fitted.likelihoods.gaussian import GaussianLikelihood
from ordinate.fitted.statistics import Statistics
from ordinate.formula.terms import Formula, term_label
from ordinate.text import listed, number, p_value

Test = tuple[float, float]
"""A statistic and its p-value."""


@dataclass(frozen=True, kw_only=True)
class InstrumentedLikelihood(GaussianLikelihood):
    """It holds the tests of its own assumptions. One that cannot be made is None, or left out."""

    kind = "Instrumented"
    is_least_squares = has_leverages = False

    instruments: int = 0  # the useful columns
    first_stages: tuple[tuple[str, Test], ...] = ()  # for each endogenous column
    weakest: float | None = None  # the least first-stage F
    wu_hausman: Test | None = None
    sargan: Test | None = None
    is_hansen: bool = False  # whether `sargan` is the robust form of that test, Hansen's J
    anderson_rubin: tuple[float | None, float | None] = (None, None)  # its ends, if they are finite

    def statistics(self, gaussian: Statistics) -> Statistics:
        return replace(gaussian, sigma_ml=math.nan, log_lik=math.nan)

    def facts(self, statistics: Statistics, robust: str | None, formula: Formula) -> Facts:
        found = super().facts(statistics, robust, formula)
        sides = (listed(map(term_label, terms), 12) for terms in (formula.instruments, formula.endogenous))
        found["Instruments"] = " for ".join(sides)
        if stages := [f"{name}: F {_told(test)}" for name, test in self.first_stages]:
            found["First stage"] = "; ".join(stages)
        if self.wu_hausman:
            found["Wu–Hausman"] = f"F {_told(self.wu_hausman)}, that least squares would do"
        if self.sargan:
            caution = " (this test assumes classical errors)" if robust and not self.is_hansen else ""
            name = "Hansen's J" if self.is_hansen else "Sargan"
            found[name] = f"χ² {_told(self.sargan)}, that the instruments agree{caution}"
        return found

    def details(self) -> dict[str, float]:
        found: dict[str, float | None] = {"instruments": self.instruments}
        for name, test in (("wu_hausman", self.wu_hausman), ("sargan", self.sargan)):
            found |= zip((name, f"{name}_p"), test or ())
        for name, test in self.first_stages:
            found |= zip((f"first_stage_f[{name}]", f"first_stage_p[{name}]"), test)
        found["first_stage_f"] = self.weakest
        found["anderson_rubin_low"], found["anderson_rubin_high"] = self.anderson_rubin
        return {name: value for name, value in found.items() if value is not None}


def _told(test: Test) -> str:
    return f"{number(test[0])}, p {p_value(test[1])}"

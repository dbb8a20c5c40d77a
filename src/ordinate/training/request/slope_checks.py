"""What cannot be absorbed as a slope."""

from ordinate.design.bases.smooth import Smooth
from ordinate.design.design import Design
from ordinate.errors import FormulaError
from ordinate.formula.terms import term_source
from ordinate.text import quoted


def check_absorbed_slopes(design: Design) -> None:
    for grouping in design.formula.absorbed:
        for factor in grouping.slope_factors:
            if column := design.category(factor):
                crossing = f"{term_source(grouping.factors)}:{factor.source}"
                raise FormulaError(
                    f"{quoted(column)} is a category, so it has no slope in {grouping.label}. To absorb an "
                    f"effect for each combination of levels, write {crossing} after the bar."
                )
            if isinstance(factor.node, Smooth):
                raise FormulaError(
                    f"A smooth needs a prior, and the slopes of {grouping.label} have none. For a curve in "
                    "each level, write ns(x, df=3) or poly(x, 2) between the brackets."
                )

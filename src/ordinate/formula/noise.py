"""The terms of the noise: the right side of a formula, for log σ."""

from collections.abc import Collection, Sequence

from ordinate.errors import FormulaError
from ordinate.formula.expansion import expand
from ordinate.formula.functions import Functions
from ordinate.formula.parser import Syntax
from ordinate.formula.terms import Formula, term_columns
from ordinate.text import as_typed, quoted


def expand_noise(syntax: Syntax, functions: Functions, responses: Collection[str]) -> Formula:
    """`responses` are the columns of the left side of the model's formula."""

    def no_dot(_: Sequence[str]) -> Sequence[str]:
        auto = as_typed("--noise auto", "noise='auto'")
        raise FormulaError(f"The noise's terms cannot have a dot. Name its columns, or use {auto}.")

    formula = expand(syntax, functions, no_dot)
    if not formula.intercept:
        raise FormulaError("The noise needs its intercept, which is log σ. Leave out the 0 or the -1.")
    if formula.groupings or formula.pooled_terms:
        raise FormulaError("The noise takes no random effects. Write C(g) in place of (1 | g).")
    used = term_columns(factor for term in (*formula.terms, formula.offsets) for factor in term)
    if column := next(filter(responses.__contains__, used), None):
        raise FormulaError(
            f"The noise cannot depend on the response, {quoted(column)}, which a new row lacks. "
            f"For noise that follows the prediction, use {as_typed('--noise auto', 'noise=' + repr('auto'))}."
        )
    return formula

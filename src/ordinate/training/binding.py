"""Opens a table for some formulas, and binds each to the table's columns and their types."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from ordinate.design.design import Design, first_needs
from ordinate.errors import OptionError
from ordinate.formula.functions import is_learned
from ordinate.formula.nodes import Name, columns_in, walk
from ordinate.formula.parser import parse_formula
from ordinate.formula.terms import Factor, Formula, expand, named_columns
from ordinate.scan.scanner import Scanner
from ordinate.tables.columns.column_type import Need
from ordinate.tables.table import Table
from ordinate.training.context import Context
from ordinate.training.request import Request

_STRENGTH = {"label": 0, "any": 1}


class Binding:
    """`extra` are columns that the work needs and that `.` must leave out, such as the folds."""

    def __init__(
        self,
        data: Any,
        formulas: Sequence[str],
        weights: Any,
        frequency_weights: Any,
        request: Request,
        extra: Mapping[str, Need] | None = None,
    ) -> None:
        if weights is not None and frequency_weights is not None:
            raise OptionError("Give --weights or --frequency-weights, not both.")
        syntaxes = [parse_formula(formula) for formula in formulas]
        self.frequency = frequency_weights is not None
        given = frequency_weights if self.frequency else weights
        if not isinstance(given, str | None):
            raise OptionError(
                "With a formula, the weights are a column or an expression, such as '1/area'. "
                "Add them to the table."
            )
        self.sample = request.sample
        named = [name for syntax in syntaxes for name in named_columns(syntax)]
        self.table = table = Table(data, [*named, *self.sample.columns, *(extra or ())])
        self.weights = None
        if given is not None:
            self.weights = Factor.column(given) if table.has(given) else Factor.parse(given)
        if self.weights and any(map(is_learned, walk(self.weights.node))):
            raise OptionError(
                f"The weights {self.weights.label} cannot use scale() or center(), which learn from the data."
            )
        apart = [name for name, need in (extra or {}).items() if need == "label"] + [
            *filter(None, [request.by])
        ]
        apart += [self.weights.node.name] if self.weights and isinstance(self.weights.node, Name) else []
        self.formulas = [
            expand(syntax, lambda used: table.other_columns([*used, *apart])) for syntax in syntaxes
        ]
        for syntax in syntaxes:  # a misspelt column is an error even where the formula only removes it
            table.other_columns(named_columns(syntax))
        self.needs: dict[str, Need] = {}
        labels: Mapping[str, Need] = dict.fromkeys(self.sample.required, "label")
        for needs in (labels, extra or {}, *(first_needs(f, self.weights) for f in self.formulas)):
            for column, need in needs.items():
                if _STRENGTH.get(need, 2) >= _STRENGTH.get(self.needs.get(column, "label"), 2):
                    self.needs[column] = need
        if request.where:  # the filter takes a column as the fit reads it, and never changes its type
            self.needs = request.where.needs() | self.needs
        self.many_groups = bool(request.by)
        table.select(self.needs)

    def designs(self) -> list[Design]:
        """Under the types as they are known now; late cells may change them."""
        designs = [self._design(formula) for formula in self.formulas]
        self.table.batch_rows = min(design.batch_rows(self.many_groups) for design in designs)
        return designs

    def context(self, scanner: Scanner) -> Context:
        return Context(
            scanner, self.table.name, self.sample, self.inferred_categories(), tuple(self.table.notes)
        )

    def _design(self, formula: Formula) -> Design:
        readings = {
            column: self.table.column_types[column]
            for column in (*first_needs(formula, self.weights), *self.sample.columns)
        }
        orders = {column: reading.order for column, reading in readings.items() if reading.order}
        return Design(
            formula,
            {column: reading.kind for column, reading in readings.items()},
            self.weights,
            self.frequency,
            orders,
        )

    def inferred_categories(self) -> frozenset[str]:
        """The text columns that nothing but their spelling makes categories."""
        bare = {
            f.node.name
            for formula in self.formulas
            for term in formula.terms
            for f in term
            if isinstance(f.node, Name)
        }
        return frozenset(
            c
            for c in bare
            if self.table.column_types[c].kind == "text" and not self.table.column_types[c].declared
        )


def inherited(design: Design, like: Design) -> Design:
    """The design of another model, whose learned state is to be shared."""
    own = set(columns_in(*(factor.node for factor in like.formula.responses))) | set(like.predictors)
    if (
        design.formula.text != like.formula.text
        or design.weights != like.weights
        or not own <= set(design.kinds)
    ):
        raise OptionError(
            "--like needs the same formula and weights as that model, "
            f"whose formula is {like.formula.text!r}."
        )
    return replace(like, kinds={**design.kinds, **like.kinds})

"""Arrays as the formula y ~ x1 + x2 + …, so that their model saves, predicts and exports like any other."""

from collections.abc import Container, Sequence
from functools import lru_cache

from ordinate.design.design import Design
from ordinate.errors import DataError, OptionError
from ordinate.formula.terms import Factor, Formula
from ordinate.tables.arrays import ArrayTable
from ordinate.tables.columns.column_type import Kind
from ordinate.weighting import UNWEIGHTED, Weighting


def array_design(
    table: ArrayTable, names: Sequence[str] | None, intercept: bool, weighting: Weighting
) -> Design:
    given = None if names is None else tuple(map(str, names))
    if given is not None and (len(given) != table.width or len(set(given)) < len(given) or "" in given):
        raise OptionError(f"X has {table.width} columns, so it needs {table.width} different names.")
    assert table.whole.responses is not None
    responses = table.whole.responses.shape[1]
    if not (table.width or intercept) or not responses:
        raise DataError("There is nothing to fit: X or y has no columns.")
    return _design(given or table.width, responses, bool(intercept), weighting)


def unused_name(name: str, taken: Container[str]) -> str:
    return unused_name(name + "_", taken) if name in taken else name


@lru_cache(maxsize=16)
def _design(names: tuple[str, ...] | int, responses: int, intercept: bool, weighting: Weighting) -> Design:
    columns = tuple(f"x{j + 1}" for j in range(names)) if isinstance(names, int) else names
    outcomes = [unused_name("y" if responses == 1 else f"y{i + 1}", columns) for i in range(responses)]
    left, terms = tuple(map(Factor.column, outcomes)), tuple((Factor.column(name),) for name in columns)
    right = [term[0].source for term in terms] or ["1"]
    if not intercept:
        right.insert(0, "0")
    formula = Formula(f"{', '.join(outcomes)} ~ {' + '.join(right)}", left, terms, intercept)
    weights = [unused_name("weights", columns)] if weighting != UNWEIGHTED else []
    kinds: dict[str, Kind] = dict.fromkeys([*columns, *outcomes, *weights], "number")
    return Design(formula, kinds, Factor.column(weights[0]) if weights else None, weighting)

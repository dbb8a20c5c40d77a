"""`smooth(a, b, c, …)` in SQL: each row's sum over a table of the centres."""

from collections.abc import Sequence

import numpy as np
from sqlglot import exp

from ordinate.design.bases.bumps import ROUNDING, ColumnScale, Joint, bumps_of, level_numbers
from ordinate.formula.nodes import Node, columns_in
from ordinate.kernels.pair import Floats
from ordinate.model.sql.functions import interpolated
from ordinate.model.sql.stages import Sql, Stages, double_digits, is_null
from ordinate.model.sql.values import Values

_TABLE = "centres"
_FARTHEST = 600.0  # PostgreSQL raises an error where the kernel leaves the range of doubles


def sum_of_bumps(values: Values, call: Joint, weights: Floats) -> Sql:
    """The twin of `Bumps` and its `kernel`. A squared distance is |point|² − 2·point·centre + |centre|²."""
    s, bumps = values.s, bumps_of(values.design.state_of(call))
    scaled = [_scaled(values, node, scale) for node, scale in zip(call.arguments, bumps.scales)]
    point = [s.let(_dot(s, scaled, column)) for column in bumps.metric.T.tolist()]
    own_square = s.let(_dot(s, point, point))
    rows = np.column_stack([weights, np.square(bumps.centres).sum(axis=1) + ROUNDING, -2 * bumps.centres])
    names = ["weight", "square", *(f"c{j}" for j, _ in enumerate(point, 1))]
    weight, square, *centre = (exp.column(name, _TABLE) for name in names)
    distance = s.call("SQRT", s.joined("+", [own_square, square, _dot(s, point, centre)]))
    if s.dialect == "postgres":
        distance = s.call("LEAST", distance, _FARTHEST)
    total = exp.select(s.call("SUM", s.apply(weight, "/", s.call("EXP", distance)))).from_(_TABLE)
    table = exp.TableAlias(this=exp.to_identifier(_TABLE), columns=list(map(exp.to_identifier, names)))
    # Or PostgreSQL would work the table out again for each row.
    total = total.with_(table, _listed(s, rows), materialized=s.dialect == "postgres" or None, copy=False)
    return s.case([(is_null(own_square.copy()), exp.Null())], exp.Subquery(this=total))


def _scaled(values: Values, node: Node, scale: ColumnScale) -> Sql:
    if not scale.labels:
        return interpolated(values.s, values.value(node), scale.knots, scale.heights)
    column, heights = columns_in(node)[0], scale(level_numbers(scale.labels)).tolist()
    found = values.lookup(column, dict(zip(scale.labels, heights)), 0.0, fill=column in values.design.imputed)
    return values.s.let(found)


def _dot(s: Stages, left: Sequence[Sql], right: Sequence[Sql | float]) -> Sql:
    return s.joined("+", [s.apply(a, "*", b) for a, b in zip(left, right)])


def _listed(s: Stages, rows: Floats) -> Sql:
    """As text, since SQLGlot would take seconds over so many numbers. The first row gives the types."""
    first, *rest = rows.tolist()
    lines = [[s.double(x).sql(s.dialect) for x in first], *(map(double_digits, row) for row in rest)]
    return exp.Var(this="VALUES\n" + ",\n".join(f"({', '.join(line)})" for line in lines))

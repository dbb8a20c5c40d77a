"""What SQL reads from the way that a cell is written: a time's offset, and the zeros that pad a label."""

from sqlglot import exp

from ordinate.model.sql.stages import Sql, Stages, cast, text
from ordinate.tables.columns.padding import Padding

_DAY_AND_GAP = 11  # characters of an ISO time, after which a sign can only start its offset


def _whole(number: int) -> Sql:
    return exp.Literal.number(number)


def _place(s: Stages, cell: Sql, mark: str) -> Sql:
    """Counted from 1, or 0 if it is absent."""
    return s.call("STRPOS" if s.dialect == "postgres" else "INSTR", cell, text(mark))


def clock_and_offset(s: Stages, cell: Sql) -> tuple[Sql, Sql]:
    """Split an ISO time into its text before the offset, and the offset's seconds. Without one they are 0."""
    signs = s.call("REPLACE", s.call("SUBSTR", cell, _whole(_DAY_AND_GAP + 1)), text("-"), text("+"))
    at = s.let(s.apply(_place(s, s.apply(signs, "||", text("+")), "+"), "+", _whole(_DAY_AND_GAP)))
    at = cast(at, "int")
    written = s.call("REPLACE", s.call("SUBSTR", cell, at), text(":"), text(""))
    digits = s.let(s.apply(written, "||", text("00000")))
    hours, minutes = (cast(s.call("SUBSTR", digits, _whole(j), _whole(2)), "double") for j in (2, 4))
    sign = s.case([(text("-"), -60)], 60, of=s.call("SUBSTR", digits, _whole(1), _whole(1)))
    clock = s.call("RTRIM", s.call("SUBSTR", cell, _whole(1), s.apply(at, "-", _whole(1))))
    return clock, s.let(s.apply(sign, "*", s.apply(s.apply(hours, "*", 60), "+", minutes)))


def is_name(s: Stages, cell: Sql, padding: Padding) -> Sql:
    """The twin of `Padding.are_names`, for a cell that is a number."""
    bare = s.let(s.call("LOWER", s.call("LTRIM", cell, text("+-"))))
    point = s.let(_place(s, s.apply(bare, "||", text(".")), "."))
    width, decimals = s.apply(point, "-", 1), s.apply(s.call("LENGTH", bare), "-", point)

    def like(pattern: str, value: Sql = bare) -> Sql:
        return exp.Like(this=value.copy(), expression=text(pattern))

    def no(test: Sql) -> Sql:
        return exp.Not(this=exp.Paren(this=test))

    def all_of(*tests: Sql) -> Sql:
        return s.joined("&", tests)

    is_whole = s.apply(no(like("%.%")), "|", like("%.", s.call("RTRIM", bare, text("0"))))
    leads, trails = all_of(like("0%"), s.apply(width, ">", 1)), all_of(like("%0"), no(is_whole))
    is_padded = s.apply(leads, "|", trails)
    if padding.is_mixed:
        is_padded = s.apply(is_padded, "|", all_of(is_whole, like("%.00%")))
    elif padding != Padding():
        wide = s.apply(width, "==", padding.width) if padding.width > 1 else no(leads)
        wide = s.apply(wide, "|", all_of(no(leads), s.apply(width, ">", padding.width)))
        long = s.apply(decimals, "==", padding.decimals) if padding.decimals else no(trails)
        is_padded = all_of(is_padded, no(all_of(wide, s.apply(is_whole, "|", long))))
    has_exponent = all_of(like("%e%"), no(like("%.%")), no(like("%e+%")), no(like("%e-%")))
    return s.apply(all_of(is_padded, no(like("%e%"))), "|", has_exponent)

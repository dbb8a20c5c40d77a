"""Small pieces of wording that messages and tables share."""

import codecs
import difflib
import math
import shlex
import sys
import unicodedata
from collections.abc import Iterable, Sequence
from contextvars import ContextVar

IN_COMMAND = ContextVar("in_command", default=False)
LEGIBLE = "ordinate.legible"  # the name of an encoder's error handler
_PLAIN_SIGNS = dict(zip("─−–—•×·’‘“”\xa0\u2009\u202f", "----*x*''\"\"   ", strict=True))
_PLAIN_SIGNS |= {"…": "...", "²": "^2", "±": "+/-", "≤": "<=", "≥": ">=", "≈": "~", "→": "->", "√": "sqrt"}
_PLAIN_SIGNS |= {"σ": "sigma", "θ": "theta", "λ": "lambda", "χ": "chi", "τ": "tau"}


def as_typed(flag: str, keyword: str) -> str:
    """An option as this user wrote it, where `keywords.py` could not tell the keyword from the flag."""
    return flag if IN_COMMAND.get() else keyword


def as_family(name: str) -> str:
    return as_typed(f"--family {name}", f"family={name!r}")


def printable(text: str) -> str:
    """Spell out control characters, so that a user's text cannot steer a terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or unicodedata.category(c) == "Zs" else ascii(c)[1:-1] for c in text)


def _spelled_out(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    letters = error.object[error.start : error.end]
    return "".join(_PLAIN_SIGNS.get(c) or ascii(c)[1:-1] for c in letters), error.end


codecs.register_error(LEGIBLE, _spelled_out)


def legible(text: str) -> str:
    """As standard output can print it. What its encoding lacks becomes a plainer sign, or an escape."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    return text.encode(encoding, LEGIBLE).decode(encoding)


def quoted(value: object, width: int = 60) -> str:
    text = str(value)
    return repr(text if len(text) <= width else text[: width - 1] + "…")


def shell_word(name: str) -> str:
    """A name as advice must spell it after a flag."""
    return shlex.quote(name)


def how_to_install(extra: str) -> str:
    return f"Run, in Ordinate's folder: pip install '.[{extra}]'"


def counted(n: float, noun: str, plural: str | None = None) -> str:
    return f"{n:,.0f} {noun if n == 1 else plural or noun + 's'}"


def listed(items: Iterable[str], most: int = 5, last: str = "and") -> str:
    """Join as prose: "a, b and c", or "a, b and 7 more"."""
    words = list(items)
    if len(words) > most + 1:
        words = [*words[:most], f"{len(words) - most:,} more"]
    return f"{', '.join(words[:-1])} {last} {words[-1]}" if len(words) > 1 else "".join(words)


def suggestion(name: str, known: Sequence[str]) -> str:
    """Return "Did you mean …?" for the nearest known name, or nothing."""
    folded = {other.casefold(): other for other in known}
    near = difflib.get_close_matches(name.casefold()[:200], folded, n=1)
    return f"Did you mean {quoted(folded[near[0]])}?" if near else ""


def near_or_known(name: str, known: Sequence[str], most: int = 5) -> str:
    """What follows "there is no such name": the nearest one, or failing that those that there are."""
    return suggestion(str(name), known) or f"It has {listed(map(quoted, known), most)}."


def number(value: float | None, digits: int = 4) -> str:
    """Round for reading, keeping every digit of a whole part that is short enough to read."""
    if value is None or math.isnan(value):
        return "–"
    if 10**digits - 0.5 <= abs(value) < 1e9:
        return f"{value:,.0f}"
    return f"{value + 0.0:.{digits}g}"


def p_value(value: float | None) -> str:
    return "<1e-300" if value is not None and value < 1e-300 else number(value, 2)


def share(value: float) -> str:
    """A share of one, such as R², with enough decimals to tell it from one."""
    if math.isnan(value):
        return "undefined"
    if value < 0.99995 or value == 1:
        return f"{value:.4f}"
    return f"{value:.{min(15, 1 - math.floor(math.log10(max(1 - value, 1e-15))))}f}"

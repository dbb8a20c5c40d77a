"""The kinds of note that code acts on, so that none depends on how a note is worded."""

from collections.abc import Iterable
from typing import Literal, Self

Kind = Literal[
    "unconverged",
    "dependence",
    "leakage",
    "weak instruments",
    "unconnected levels",
    "no gain",
    "unfitted groups",
    "priors",
]


class Note(str):
    """A sentence for the user that also tells code what happened. One that is only shown is a plain `str`.

    Text that is made from a note, as by `+`, has no kind.
    """

    kind: Kind

    def __new__(cls, kind: Kind, text: str) -> Self:
        note = super().__new__(cls, text)
        note.kind = kind
        return note

    def __reduce__(self) -> tuple[type[Self], tuple[Kind, str]]:
        return type(self), (self.kind, str(self))


def kind_of(note: str) -> Kind | None:
    return note.kind if isinstance(note, Note) else None


def of_kind(kind: Kind, notes: Iterable[str]) -> list[str]:
    return [note for note in notes if kind_of(note) == kind]

"""Copies the fields that a live dataclass and its twin in `schema` have under the same name."""

from dataclasses import fields
from typing import Any, TypeVar

from msgspec import Struct, structs

Saved = TypeVar("Saved", bound=Struct)
Live = TypeVar("Live")


def stored_as(kind: type[Saved], *sources: object, **given: Any) -> Saved:
    """Each field of `kind` is given, or else taken from one of the sources. The writer spells out arrays."""
    found: dict[str, Any] = {}
    for values in (*map(vars, sources), given):
        found |= values
    return kind(*(found[name] for name in kind.__struct_fields__))


def restored_as(kind: type[Live], saved: Struct, **given: Any) -> Live:
    """Fields are copied as they stand, so give each one that needs a check or another form."""
    names = {field.name for field in fields(kind)}  # type: ignore[arg-type]
    return kind(**{name: value for name, value in structs.asdict(saved).items() if name in names} | given)

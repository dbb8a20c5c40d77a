"""Reads a database cursor, or a result of SQLAlchemy, in chunks."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ordinate.errors import DataError

CHUNK_ROWS = 50_000


def chunks_of(cursor: Any) -> Iterator[dict[str, Sequence[Any]]]:
    rows = _fetched(cursor)
    if not rows:
        return
    names = _names(cursor, rows[0])  # a cursor on the server may describe itself only after a fetch
    if len(set(names)) < len(names):
        raise DataError(f"The cursor has repeated column names: {', '.join(names)}. Rename them with AS.")
    while rows:
        yield dict(zip(names, zip(*(_cells(row, names) for row in rows))))
        rows = _fetched(cursor)


def _fetched(cursor: Any) -> Sequence[Any]:
    try:
        return list(cursor.fetchmany(CHUNK_ROWS))
    except Exception as error:  # each driver has errors of its own
        reason = str(error).strip().partition("\n")[0].rstrip(".")
        advice = "Give an open cursor on which a query has been run."
        raise DataError(f"Cannot read the cursor: {reason}. {advice}") from error


def _names(cursor: Any, row: Any) -> list[str]:
    if description := getattr(cursor, "description", None):
        return [str(entry[0]) for entry in description]
    if hasattr(cursor, "keys"):
        return list(map(str, cursor.keys()))
    if isinstance(row, Mapping):
        return list(map(str, row))
    raise DataError("The cursor's columns have no names. Give the query's result itself, not its scalars.")


def _cells(row: Any, names: Sequence[str]) -> Any:
    if isinstance(row, tuple):
        return row
    if isinstance(row, Mapping):
        return row.values()
    if hasattr(row, "__getitem__") and not isinstance(row, str | bytes):
        return row
    if all(hasattr(row, name) for name in names):
        return [getattr(row, name) for name in names]
    raise DataError(f"The cursor gives rows of the type {type(row).__name__}. Have it give tuples or dicts.")

"""Delta, Hudi and Iceberg tables keep the files of old versions, so their files are not their rows."""

from collections.abc import Sequence
from pathlib import Path
from urllib.parse import unquote

from ordinate.errors import DataError
from ordinate.tables.sources.files import endings
from ordinate.text import as_typed, printable


def is_delta(path: Path) -> bool:
    return (path / "_delta_log").is_dir()


def check_readable(folder: Path) -> None:
    name = printable(str(folder))
    if (folder / ".hoodie").is_dir():
        raise DataError(f"{name} is a Hudi table, which Ordinate does not read. Export it as Parquet.")
    if any(folder.glob("metadata/*.metadata.json")):
        raise DataError(
            f"{name} is an Iceberg table, which Ordinate does not read. Export it as Parquet, "
            "or in Python pass the query that polars.scan_iceberg gives."
        )


def check_not_inside(paths: Sequence[Path]) -> None:
    """Refuse a Parquet file of such a table, by whatever path or link it was reached."""
    files = [path.resolve() for path in paths if endings.ending_of(path) in endings.PARQUET]
    above = {parent for own in {file.parent for file in files} for parent in (own, *own.parents)}
    for folder in sorted(above):
        if is_delta(folder):
            inside = [file.relative_to(folder) for file in files if folder in file.parents]
            raise DataError(
                f"{printable(str(folder / inside[0]))} is a file of a Delta table, so it may hold rows that "
                f"have been deleted or replaced. Give the table's folder, {printable(str(folder))}"
                f"{_filter_advice(inside)}."
            )
        check_readable(folder)


def _filter_advice(files: Sequence[Path]) -> str:
    """How to choose the partition that all these files lie in."""
    shared = [part for part in files[0].parts[:-1] if "=" in part and all(part in f.parts for f in files)]
    tests = [_test(*map(unquote, part.split("=", 1))) for part in shared]
    if not tests or not all(tests):
        return ""
    condition = " & ".join(tests)
    return f', and fit those rows with {as_typed("--where ", "where=")}"{printable(condition)}"'


def _test(column: str, value: str) -> str:
    """Empty where the value would need more quoting than advice can show."""
    if not column.isidentifier() or value == "__HIVE_DEFAULT_PARTITION__" or set(value) & set("'\"\\$`!"):
        return ""
    is_number = value.removeprefix("-").replace(".", "", 1).isdecimal() and (value[0] != "0" or value == "0")
    return f"{column} == {value}" if is_number else f"{column} == '{value}'"

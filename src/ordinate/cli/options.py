"""Arguments and groups of options that several commands share."""

import csv
import functools
import glob
import inspect
import os
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, is_dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from typer import Argument, Option
from typer.core import TyperCommand

import ordinate as od
from ordinate.errors import OptionError
from ordinate.files import Content, format_for, refuse_overwrite
from ordinate.text import listed, quoted

T = TypeVar("T")
MOST_USED = "Options"  # the panel that Typer shows first

ModelFile = Annotated[str, Argument(metavar="MODEL", help="A file made by --save.")]
Json = Annotated[bool, Option("--json", help="Print strict JSON.")]
Only = Annotated[
    str | None, Option(metavar="LABEL", help="Pick one group, response or quantile of the model.")
]
Level = Annotated[float, Option(help="The level of the intervals whose coverage is measured.")]
Steps = Annotated[
    int | None, Option(metavar="N", help="How many periods to forecast. The default is one season.")
]
Future = Annotated[
    str | None, Option(metavar="DATA", help="The other columns' values in the periods to forecast.")
]
Keep = Annotated[
    list[str] | None, Option(metavar="COLS", help="Columns to carry along, with commas between.")
]
Output = Annotated[
    str, Option("--output", "-o", metavar="FILE", help="A .csv, .tsv, .parquet or .xlsx file.")
]


def flag(panel: str, text: str, *names: str, metavar: str | None = None) -> Any:
    return Option(*names, help=text, metavar=metavar, rich_help_panel=panel, show_default=False)


_reading = functools.partial(flag, "Reading")


@dataclass(frozen=True)
class ReadOptions:
    sep: Annotated[str | None, _reading("The separator: a character, tab or spaces.")] = None
    decimal: Annotated[str | None, _reading("The decimal mark: . or ,")] = None
    na: Annotated[list[str] | None, _reading("A further word for a missing value. Repeat for more.")] = None
    encoding: Annotated[str, _reading("The text encoding, if not UTF-8.")] = "utf-8"
    skip: Annotated[int, _reading("Rows at the top, besides the header, that hold no data.")] = 0
    no_header: Annotated[bool, _reading("No row names the columns: call them V1, V2, ...", "--no-header")] = (
        False
    )
    rows: Annotated[int | None, _reading("Stop after this many rows of data.")] = None
    date_format: Annotated[str | None, _reading("A pattern such as %d/%m/%Y.")] = None
    sheet: Annotated[str | None, _reading("A workbook's sheet, by name or number.")] = None
    last_row: Annotated[Literal["drop", "keep"] | None, _reading("What to do with a row of totals.")] = None
    chunk_rows: Annotated[int | None, _reading("Rows to hold at a time.")] = None

    def source(self, data: str) -> Any:
        options: dict[str, Any] = vars(self) | {"na": self.na or ()}
        options["header"] = not options.pop("no_header")
        return od.Source(data, **options)


@dataclass(frozen=True)
class RunOptions:
    threads: Annotated[int | None, flag("Running", "By default, as many as this process may use.")] = None
    scheduler: Annotated[
        str | None, flag("Running", "Run the passes on this Dask scheduler.", metavar="ADDRESS")
    ] = None


@dataclass(frozen=True)
class Rows:
    data: Annotated[str, Argument(metavar="DATA", help="A file, glob or folder; - is standard input.")]
    reading: ReadOptions
    running: RunOptions

    def source(self) -> Any:
        return self.reading.source(self.data)


@dataclass(frozen=True)
class SavedModel:
    model: ModelFile
    only: Only = None

    def load(self) -> Any:
        fitted = od.load(self.model)
        if self.only is None:
            return fitted
        lacking = f"{self.model} has no model {quoted(self.only)}."
        if not isinstance(fitted, od.Models):
            raise OptionError(f"{lacking} It holds one model.")
        if self.only not in fitted:
            raise OptionError(f"{lacking} It has {listed(map(quoted, fitted), 10)}.")
        return fitted[self.only]

    def single(self, purpose: str) -> Any:
        from ordinate.model.models import single

        return single(self.load(), purpose)


def _spread(function: Any) -> list[inspect.Parameter]:
    """A group's arguments keep its place, and its options follow the function's own."""
    own, shared = [], []
    for parameter in inspect.signature(function).parameters.values():
        if is_dataclass(parameter.annotation):
            fields = _spread(parameter.annotation)
            own += [field for field in fields if field.default is field.empty]
            shared += [field for field in fields if field.default is not field.empty]
        else:
            own.append(parameter)
    return own + shared


def _called(function: Any, given: Mapping[str, Any]) -> Any:
    """Call the function with its share of the values, building each group that it takes."""
    values = {}
    for name, p in inspect.signature(function).parameters.items():
        values[name] = _called(p.annotation, given) if is_dataclass(p.annotation) else given[name]
    return function(**values)


def with_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Spread each parameter that is a dataclass into its fields, so that commands can share options."""

    @functools.wraps(command)
    def call(**given: Any) -> None:
        _called(command, given)

    spread = _spread(command)
    call.__signature__ = inspect.Signature([p.replace(kind=p.KEYWORD_ONLY) for p in spread])  # type: ignore[attr-defined]
    call.__annotations__ = {p.name: p.annotation for p in spread}
    return call


class RefusingRepeats(TyperCommand):
    """A command whose flags may come again only if they are declared as lists."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        *_, given = self.make_parser(ctx).parse_args(list(args))
        rest = super().parse_args(ctx, args)
        for option, count in Counter(given).items():
            if count > 1 and not option.multiple and not ctx.resilient_parsing:
                raise OptionError(f"{' or '.join(option.opts)} is given {count} times. Give it once.")
        return rest


def each_once(option: str, settings: Iterable[tuple[str, T]]) -> dict[str, T]:
    """The values of a flag that is repeated as NAME=VALUE."""
    values: dict[str, T] = {}
    for name, value in settings:
        if name in values:
            raise OptionError(f"{option} sets {quoted(name)} twice. Give it once for each name.")
        values[name] = value
    return values


def model_files(words: Sequence[str], output: str | None = None) -> list[str]:
    """Each pattern is replaced by its files in sorted order, since a Windows shell does not do so."""
    paths = []
    for word in words:
        pattern = os.path.expanduser(word)
        if os.path.lexists(pattern) or not glob.has_magic(pattern):
            paths.append(word)
            continue
        matches = sorted(glob.glob(pattern, recursive=True))
        if not matches:
            raise OptionError(f"No file matches {word}.")
        if output:  # the result of an earlier run would be counted again
            refuse_overwrite(output, matches)
        paths += matches
    return paths


def names_in(values: Sequence[str] | None) -> list[str]:
    """Names given with commas between, or by repeating the flag. Double quotes protect a comma."""
    rows = csv.reader(values or (), skipinitialspace=True)
    return [name.strip() for row in rows for name in row if name.strip()]


def numbers_in(
    name: str, texts: Sequence[str], form: str = "a number, or several with commas between"
) -> list[float]:
    """From a flag that may be repeated, and may have commas."""
    text = ",".join(texts)
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise OptionError(f"{name} is {quoted(text)}. Give {form}.") from None


def check_outputs(
    outputs: Mapping[Content | Literal["a picture"], str | None], inputs: Iterable[str | None]
) -> None:
    """Refuse, before the work is done, an output that would replace an input or cannot be written."""
    from ordinate.tables.sources.opening import files_of

    targets = [output for output in outputs.values() if output not in (None, "-")]
    read = [path for data in inputs if data and targets for path in files_of(data)]
    places = [Path(str(target)).expanduser().resolve() for target in targets]
    for target, place in zip(targets, places):
        refuse_overwrite(str(target), read)
        if place.is_dir():
            raise OptionError(f"Cannot write {target}: it is a folder.")
        if not place.parent.is_dir():
            raise OptionError(f"Cannot write {target}: its folder does not exist.")
        if places.count(place) > 1:
            raise OptionError(f"Two outputs are both named {target}. Choose another name for one.")
    for content, output in outputs.items():
        if output and content != "a picture":  # a picture's ending is checked where it is drawn
            format_for(content, output)

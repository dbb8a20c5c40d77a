"""Reads a model file, trusting nothing in it."""

import json
import os
from pathlib import Path
from typing import Any

import msgspec

from ordinate import limits
from ordinate.errors import LimitError, ModelFileError
from ordinate.files import PathLike
from ordinate.fitted.fit import Fit
from ordinate.model.file import schema
from ordinate.model.file.design import restored_design
from ordinate.model.file.fit import restored_fit, restored_notes
from ordinate.model.file.migration import migrate
from ordinate.model.file.series import Parts, Series, restored_series
from ordinate.model.file.writer import canonical, checksum
from ordinate.model.record import Record, Several
from ordinate.moments.moments import Moments
from ordinate.text import printable

# What the code that restores a model raises where its parts contradict each other.
_MISFITS = (LookupError, TypeError, AttributeError, ArithmeticError, RecursionError)
_RESTORE = "Restore it from a copy, or fit again."


def read(path: PathLike) -> tuple[dict[str, tuple[Fit, Record]], Several | None] | Parts:
    name = printable(os.fspath(path))
    if "\0" in os.fspath(path):
        raise ModelFileError(f"There is no file {name}. Check the path.")
    document = _document(Path(path).expanduser(), name)
    try:
        for section in ("model", "moments", "series"):
            content = document.get(section)
            if content is not None and checksum(canonical(content)) != document["checksums"][section]:
                raise ValueError(f"the checksum of its {section} does not match")
        if "series" in document:
            return restored_series(msgspec.convert(document["series"], Series))
        migrate(document)
        file = msgspec.convert(document, schema.File)
        design = restored_design(file.model.design)
        shared: dict[int, Moments] = {}
        fits = {saved.label: restored_fit(saved, design, file, shared) for saved in file.model.fits}
    except (ValueError, msgspec.MsgspecError) as error:
        raise _damaged(name, str(error).partition("\n")[0][:200]) from error
    except _MISFITS as error:
        raise _damaged(name, "its parts do not fit together") from error
    return fits, (file.model.by, restored_notes(file.model.notes)) if file.model.several else None


def _damaged(name: str, reason: str) -> ModelFileError:
    return ModelFileError(f"{name} is damaged: {reason}. {_RESTORE}")


def _document(path: Path, name: str) -> dict[str, Any]:
    advice = "Make one with: ordinate fit DATA FORMULA --save FILE"
    foreign = ModelFileError(f"{name} is not an Ordinate model file. {advice}")
    try:
        if path.stat().st_size > limits.MODEL_FILE_BYTES:
            most = limits.MODEL_FILE_BYTES >> 20
            raise LimitError(f"{name} is over the limit of {most} MB for a model file.")
        with path.open("rb") as file:
            head = file.read(4096)
            if b"{" not in head[:64]:
                raise foreign
            content = head + file.read(limits.MODEL_FILE_BYTES)
    except OSError as error:
        raise ModelFileError(f"Cannot read the model file {name}: {error.strerror}.") from error
    try:
        document = json.loads(content)
    except (ValueError, RecursionError) as error:
        if schema.FORMAT.encode() not in head:
            raise foreign from error
        raise ModelFileError(f"{name} is damaged or cut off: it is not valid JSON. {_RESTORE}") from error
    if not isinstance(document, dict) or document.get("format") != schema.FORMAT:
        raise foreign
    version = document.get("format_version")
    if type(version) is not int or version < 1:
        raise _damaged(name, "it has no valid format version")
    if version > schema.VERSION:
        raise ModelFileError(
            f"{name} has format version {version}, newer than the {schema.VERSION} that this release "
            "reads. Upgrade Ordinate."
        )
    return document

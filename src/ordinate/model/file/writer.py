"""Writes a model file."""

import hashlib
import json
from collections.abc import Callable, Mapping
from dataclasses import replace
from importlib.metadata import version
from typing import Any

import msgspec

from ordinate import limits
from ordinate.errors import LimitError
from ordinate.files import PathLike, format_for, write_text
from ordinate.fitted.fit import Fit
from ordinate.kernels.pair import Floats
from ordinate.model.file import schema
from ordinate.model.file.design import stored_design
from ordinate.model.file.fit import stored_fit, stored_notes
from ordinate.model.file.moments import stored_moments
from ordinate.model.file.unread import has_unread_moments, without_unread
from ordinate.model.record import Record, Several


def canonical(section: Any) -> str:
    return json.dumps(section, sort_keys=True, separators=(",", ":"), allow_nan=False)


def checksum(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def save(path: PathLike, fits: Mapping[str, tuple[Fit, Record]], several: Several | None, slim: bool) -> None:
    format_for("a model", path)
    kept = ((each, fit) for fit, _ in fits.values() for each in (fit.moments, fit.given_moments) if each)
    moments = {} if slim else {id(each): (each, fit) for each, fit in kept}
    places = {key: place for place, key in enumerate(moments)}
    by, notes = several or (None, ())

    def built() -> dict[str, Any]:
        saved = [
            stored_fit(label, _slimmed(fit) if slim else _with_sizes(fit), record, places)
            for label, (fit, record) in fits.items()
        ]
        design = stored_design(next(iter(fits.values()))[0].design.with_instruments())
        model = schema.Model(design, saved, several is not None, by, stored_notes(notes))
        sections: dict[str, Any] = {"model": model}
        if moments:
            sections["moments"] = [stored_moments(without_unread(*each)) for each in moments.values()]
        return sections

    write_sections(path, built)


def write_sections(path: PathLike, built: Callable[[], dict[str, Any]]) -> None:
    try:
        plain = msgspec.to_builtins(built(), enc_hook=_plain)
        texts = {name: canonical(section) for name, section in plain.items()}
    except ValueError:
        raise LimitError("The model holds a number too large to save. Rescale the columns.") from None
    head = {"format": schema.FORMAT, "format_version": schema.VERSION, "written_by": version("ordinate")}
    head["checksums"] = {name: checksum(text) for name, text in texts.items()}
    texts = {name: json.dumps(value) for name, value in head.items()} | texts
    if sum(map(len, texts.values())) > limits.MODEL_FILE_BYTES:
        most = limits.MODEL_FILE_BYTES >> 20
        raise LimitError(f"The model file would be over the limit of {most} MB. Save it with --slim.")
    write_text(path, "{\n" + ",\n".join(f'"{name}": {text}' for name, text in texts.items()) + "\n}\n")


def _plain(value: Floats | Mapping[str, Any]) -> Any:
    return dict(value) if isinstance(value, Mapping) else value.tolist()


def _with_sizes(fit: Fit) -> Fit:
    """Moments without their low halves would give the terms' sizes again, but not to the last bit."""
    return replace(fit, kept_term_sizes=fit.term_sizes) if has_unread_moments(fit) else fit


def _slimmed(fit: Fit) -> Fit:
    """The factor goes too, since it is the moments in another form."""
    solution = replace(fit.solution, triangle=None, doubt=None, trace=None, path=None)
    solution = replace(solution, unit_errors=fit.unit_errors)
    robust = fit.robust and replace(fit.robust, errors=fit.std_errors())
    robust = robust and replace(robust, meat=None, levels=None, cluster_df=None, unmeasured=None)
    return replace(fit, solution=solution, robust=robust, kept_df=fit.coefficient_df)

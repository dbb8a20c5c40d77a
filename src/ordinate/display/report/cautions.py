"""What to be careful of, in plain words. Each keeps the technical finding and its remedy for the details."""

from collections.abc import Sequence
from dataclasses import dataclass

from ordinate.checks.influence import mismatch
from ordinate.model.diagnosis import Diagnosis
from ordinate.model.model import Model
from ordinate.notes import of_kind
from ordinate.text import counted, listed

OTHER_DATA = "The data given for this report are not what the model was fitted on."
_IN_PLAIN_WORDS = {
    "outlier": "At least one row is far from its prediction. It may be a mistake in the data.",
    "influence": "At least one row can change the results by itself.",
    "constant variance": "The model misses some kinds of row by much more than others.",
    "variance": "The model misses some kinds of row by much more than it expects to.",
    "dispersion": "The rows vary more than the model allows, so the stated margins are too narrow.",
    "calibration": "In places, the stated chances are not how often the event happens.",
    "range": "Some predicted chances are below 0% or above 100%.",
    "curvature": "The data follow a curve that the model lacks, so in places it runs high or low.",
    "common slopes": "A column's effect differs between groups, so the stated margin for it is too narrow.",
    "normal errors": "The misses do not follow a bell curve, so ranges around predictions may be off.",
    "serial correlation": "Rows next to each other miss in related ways, so the stated margins may be off.",
    "collinearity": "Some columns carry nearly the same information, so their separate parts are uncertain.",
    "leverage one": "Part of the model rests on a single row.",
}


@dataclass(frozen=True)
class Caution:
    plain: str
    detail: str = ""


def of_notes(notes: Sequence[str]) -> list[Caution]:
    plain = "A column gives the answer away, so the model may look better than it is."
    return [Caution(f"{plain} {note.partition('. If ')[0]}.", note) for note in of_kind("leakage", notes)]


def of_model(model: Model, found: Diagnosis | None) -> list[Caution]:
    """What any checks found, and then what the model knows without its rows."""
    rows = counted(model.n_dropped, "row was", "rows were")
    separated = round(model._fit.likelihood.separated_rows)
    apart = counted(separated, "row was", "rows were")
    is_large = model.df_resid < model.df_model
    holds = {
        "The fitting stopped before it had finished, so every figure here may be off.": not model.converged,
        f"{rows} left out for a missing value. The model may not suit rows like that.": model.n_dropped,
        f"{apart} left out for being predicted exactly. Rows like that get no prediction.": separated,
        "Some columns repeat what others say, so the data cannot tell their parts apart.": model.aliased,
        "There are few rows for so large a model, so it may have learned their noise.": is_large,
    }
    known = [Caution(plain) for plain, is_so in holds.items() if is_so]
    return [*of_checks(found), *known] if found else known


def of_checks(found: Diagnosis) -> list[Caution]:
    cautions = []
    if message := mismatch(found._fit, *found._sums.totals):
        cautions.append(Caution(OTHER_DATA, message))
    for check, finding in found.checks.select("check", "finding").drop_nulls().iter_rows():
        cautions.append(Caution(_IN_PLAIN_WORDS[check], finding))
    return cautions


def merged(each: dict[str, list[Caution]]) -> list[Caution]:
    """The cautions of several models, each said once with the models that it concerns."""
    found: dict[str, dict[str, str]] = {}
    for label, cautions in each.items():
        for caution in cautions:
            details = found.setdefault(caution.plain, {})
            details[label] = f"{details.get(label, '')} {caution.detail}".strip()
    return [
        Caution(
            f"{plain} This concerns {listed(own)}.",
            " ".join(f"{label}: {detail}" for label, detail in own.items() if detail),
        )
        for plain, own in found.items()
    ]

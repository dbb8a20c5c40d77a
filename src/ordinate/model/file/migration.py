"""Brings the document of an older format up to the current one."""

import re
from typing import Any

# Formats 1 and 2 held only a note's text. This is how their releases worded each kind.
_WORDINGS = {
    "unconverged": r"[A-Z][a-zA-Z ]*('s [a-z]+)? did not converge[ ,.]",
    "dependence": r"(Aliased, so not estimated|Dependent): ",
    "leakage": r"['\"].* restates the target: ",
    "weak instruments": r"The instruments (are weak for|barely tell) ",
    "unconnected levels": r"The rows do not connect all the absorbed levels\. ",
}


def migrate(document: dict[str, Any]) -> None:
    for step in (_from_format_1, _from_format_2)[document["format_version"] - 1 :]:
        step(document)


def _from_format_2(document: dict[str, Any]) -> None:
    for part in (document["model"], *document["model"]["fits"]):
        part["notes"] = [{"kind": _kind_by_wording(text), "text": text} for text in part["notes"]]


def _kind_by_wording(text: str) -> str | None:
    return next((kind for kind, wording in _WORDINGS.items() if re.match(wording, text)), None)


def _from_format_1(document: dict[str, Any]) -> None:
    design = document["model"]["design"]
    # Any number may have been a 32-bit float, and SQL read them all so.
    singles = [column for column, kind in design["kinds"].items() if kind == "number"]
    design |= {"constants": [], "zones": {}, "singles": singles, "target": None}
    design |= {"pools": False, "all_hats": False, "endogenous": 0, "instruments": 0}
    design["absorbed"] = [] if design["absorbed"] is None else [[design["absorbed"]]]
    for moments in document.get("moments") or ():
        moments |= {"links": [], "cells": None}
    for fit in document["model"]["fits"]:
        fit |= {"shrinkage": None, "odd_rows": None, "coefficient_df": None}
        fit |= {"where": None, "drivers": None, "n_filtered": 0, "offers": _offers_in_format_1(fit)}
        fit |= {"held_out": None, "loss": None}
        if absorbed := fit["absorbed"]:
            absorbed |= {"levels": [absorbed["levels"]], "rank": len(absorbed["levels"]), "drift": None}
        if fit["robust"]:
            fit["robust"] |= {"levels": None, "cluster_df": None, "f_df": None}


def _offers_in_format_1(fit: dict[str, Any]) -> dict[str, Any]:
    """That format did not say what a model offers. For its few estimators, the options tell."""
    penalty, bounded = fit["penalty"] and fit["penalty"]["kind"], bool(fit["bounds"])
    shrinks, is_sgd = penalty in ("Ridge", "Lasso", "Bayes"), fit["method"] == "stochastic gradient descent"
    return {
        "tests": not (shrinks or bounded),
        "shrinks": shrinks,
        "mixed": False,
        "robust_errors": penalty not in ("Lasso", "Bayes") and not (bounded or is_sgd),
        "path": penalty.lower() if penalty in ("Ridge", "Lasso") and not bounded else None,
        "no_moments": "a fit by stochastic gradient descent has none. Use the exact solver"
        if is_sgd
        else None,
    }

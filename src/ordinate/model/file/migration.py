"""Brings the document of an older format up to the current one."""

from typing import Any


def migrate(document: dict[str, Any]) -> None:
    if document["format_version"] == 1:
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

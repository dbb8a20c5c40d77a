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
_CLUSTERS_IN_LABEL = r"(?:clustered by|clusters\) and) (.+?) \([\d,]+ clusters(?=\))"


def migrate(document: dict[str, Any]) -> None:
    for step in (_from_format_1, _from_format_2)[document["format_version"] - 1 :]:
        step(document)


def _from_format_2(document: dict[str, Any]) -> None:
    design = document["model"]["design"]
    kind = "frequency" if design.pop("frequency_weights") else "precision"
    design["weighting"] = "none" if design["weights"] is None else kind
    design |= {"reads_as_format_2": True, "packed_dates": []}
    design |= {"shrinks_trends": True, "extends_curves": False}
    # Times with offsets went by UTC, and labels by their values.
    design |= {"own_clocks": [], "paddings": {}}
    for part in (document["model"], *document["model"]["fits"]):
        part["notes"] = [{"kind": _kind_by_wording(text), "text": text} for text in part["notes"]]
    for fit in document["model"]["fits"]:
        offers, details = fit["offers"], fit["details"]
        fit["likelihood"] = _likelihood_in_format_2(fit, design)
        offers["free_tests"] = offers["mixed"]
        fit |= {"n_copies": None, "share": 1.0, "term_sizes": fit["drivers"], "drivers": None}
        fit |= {"doubt": None, "smooth_p_values": None, "mean_weight": 1.0, "design_effect": 1.0}
        fit["shrinkage"] = fit["shrinkage"] and fit["shrinkage"] | {"tests": []}
        fit |= {name: details.get(name, 0.0) for name in ("ridge", "lasso")}
        fit |= {name: details.get(name) for name in ("loo_rmse", "log_evidence")}
        fit |= {"descent": _descent(details), "lsqr_steps": int(details.get("lsqr_steps", 0)) or None}
        if fit["robust"]:
            fit["robust"]["sandwich"] = _sandwich_by_label(fit["robust"]["label"])
            fit["robust"]["unmeasured"] = None


def _likelihood_in_format_2(fit: dict[str, Any], design: dict[str, Any]) -> dict[str, Any]:
    """That format kept what a likelihood found among the `details`, under the names that users see."""
    details = fit["details"]
    if loss := fit["loss"]:
        found: dict[str, Any] = dict.fromkeys(("alpha", "share_on", "window_low", "window_high")) | details
        return {**found, **loss["options"], "kind": loss["kind"], "iterations": int(details["iterations"])}
    if not design["instruments"]:
        return {"kind": "Mixed" if fit["offers"]["mixed"] else "Gaussian"}

    def test(statistic: str, p_value: str) -> list[float] | None:
        return [details[statistic], details[p_value]] if statistic in details else None

    stages = {name: test(f"first_stage_f[{name}]", f"first_stage_p[{name}]") for name in fit["columns"]}
    return {
        "kind": "Instrumented",
        "instruments": int(details["instruments"]),
        "first_stages": [[name, stage] for name, stage in stages.items() if stage],
        "weakest": details.get("first_stage_f"),
        "wu_hausman": test("wu_hausman", "wu_hausman_p"),
        "sargan": test("sargan", "sargan_p"),
        "is_hansen": False,
        "anderson_rubin": [details.get("anderson_rubin_low"), details.get("anderson_rubin_high")],
    }


def _descent(details: dict[str, float]) -> dict[str, Any] | None:
    if "learning_rate" not in details:
        return None
    unit = "step" if "steps" in details else "epoch"
    return {"momentum": 0.0, "distance": None} | details | {"unit": unit, "count": int(details[f"{unit}s"])}


def _sandwich_by_label(label: str) -> dict[str, Any] | None:
    """A label does not tell HC0 with clusters from the usual kind, and nothing depends on that."""
    if clusters := re.findall(_CLUSTERS_IN_LABEL, label, re.DOTALL):
        kind = {"CR2": "HC2", "CR3": "HC3"}.get(label[-3:], "classical")
        return {"kind": kind, "clusters": clusters, "lags": None}
    if "Newey–West" in label:
        return {"kind": "HAC", "clusters": [], "lags": None}
    return {"kind": label[-3:], "clusters": [], "lags": None} if re.search(r"HC\d$", label) else None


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
    why_none = "a fit by stochastic gradient descent has none. Use the exact solver"
    return {
        "tests": not (shrinks or bounded),
        "shrinks": shrinks,
        "mixed": False,
        "robust_errors": penalty not in ("Lasso", "Bayes") and not (bounded or is_sgd),
        "path": penalty.lower() if penalty in ("Ridge", "Lasso") and not bounded else None,
        "no_moments": why_none if is_sgd else None,
    }

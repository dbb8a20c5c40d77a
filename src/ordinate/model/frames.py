"""A model's numbers as tables and as JSON."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from ordinate.design.layout import Layout
from ordinate.errors import OptionError
from ordinate.fitted.fit import Fit
from ordinate.fitted.statistics import coefficient_columns
from ordinate.forks import fork_safe
from ordinate.kernels.labels import Labels
from ordinate.kernels.pair import Floats
from ordinate.prediction.drivers.measurement import Drivers
from ordinate.solvers.solution import Trace
from ordinate.text import as_typed, listed, number


def estimates_of(fit: Fit) -> Floats:
    """NaN where aliased."""
    return np.where(fit.solution.aliased, np.nan, fit.solution.estimates.hi)


def coefficient_table(fit: Fit, level: float) -> pl.DataFrame:
    df = fit.df_tests if fit.coefficient_df is None else fit.coefficient_df
    columns = coefficient_columns(estimates_of(fit), fit.std_errors(), df, level, tests=fit.tested)
    return pl.DataFrame({"term": pl.Series("term", fit.layout.names, pl.String), **columns}, nan_to_null=True)


def driver_table(drivers: Drivers) -> pl.DataFrame:
    rows = [(driver.name, driver.importance) for driver in drivers]
    return pl.DataFrame(rows, {"column": pl.String, "importance": pl.Float64}, orient="row")


def noise_table(fit: Fit, level: float = 0.95) -> pl.DataFrame:
    """The coefficients of log σ. Those that a prior has shrunk have no test."""
    if (noise := fit.noise) is None and fit.likelihood.link_name:
        raise OptionError(f"The noise of this {fit.method} follows its mean, so it has no coefficients.")
    if noise is None:
        how = as_typed("--noise 'x + site' or --noise auto", "noise='x + site' or noise='auto'")
        raise OptionError(f"This model's noise does not vary. Fit it with {how}.")
    layout, kept = noise.layout, noise.joint.triangle.kept if noise.joint else True
    columns = coefficient_columns(
        np.where(kept, noise.estimates, np.nan), noise.errors, noise.df, level, tests=~layout.penalised
    )
    return pl.DataFrame({"term": pl.Series("term", layout.names, pl.String), **columns}, nan_to_null=True)


def effect_table(fit: Fit) -> pl.DataFrame:
    """With a leading `category` if there are several, and a `term` if any has slopes."""
    found = _absorbed_effects(fit) if fit.levels.are_free else {}
    found |= {category.name: (category.labels, category.slopes, category.effects) for category in fit.pooled}
    if not found:
        raise OptionError(
            "This model has no absorbed or random effects. Write y ~ x | shop, or y ~ x + (1 | shop)."
        )
    tables = {}
    for name, (labels, terms, effects) in found.items():
        levels, own = np.divmod(np.arange(effects.size), len(terms))
        columns = {"level": Labels.of(labels).values.cast(pl.String)[levels], "term": pl.Series(terms)[own]}
        table = pl.DataFrame({**columns, "effect": effects.flatten()}, nan_to_null=True)
        tables[name] = table if fit.levels.has_slopes else table.drop("term")
    return stacked("category", tables) if len(tables) > 1 else tables.popitem()[1]


def _absorbed_effects(fit: Fit) -> dict[str, tuple[Sequence[str], Sequence[str], Floats]]:
    """Each category's labels, terms and effects. What a level's own rows do not fix is NaN."""
    levels, effects = fit.levels, fit.levels.effects.copy()
    found: dict[str, tuple[Sequence[str], Sequence[str], Floats]] = {}
    if levels.has_slopes:
        from scipy.sparse import eye_array

        effects[levels.unfixed(eye_array(len(effects), format="csr"))] = np.nan
    for k, own in enumerate(levels.split(effects)):
        layout = Layout(fit.design.slope_designs[k], {})
        terms = ["Intercept", *(layout.names[place] for place in layout.positions(levels.slope_keys[k]))]
        found[levels.groupings[k].name] = levels.labels[k], terms, own
    return found


def trace_table(trace: Trace, names: Sequence[str]) -> pl.DataFrame:
    """A coefficient whose name a measure has taken is headed `estimate[name]`."""
    columns = {
        name: values.astype(np.int64) if name in ("step", "nonzero") else values
        for name, values in trace.measures.items()
    }
    for name, values in zip(names, () if trace.estimates is None else trace.estimates.T):
        columns[f"estimate[{name}]" if name in columns else name] = np.ascontiguousarray(values)
    return pl.DataFrame(columns, nan_to_null=True)


def relations(fit: Fit, most_terms: int | None = None) -> dict[str, str]:
    """For each dependent column, what it equals: `a − 2·b + 273.15`."""
    names, first = fit.layout.names, int(fit.design.has_intercept_column)
    found = {}
    for column, slopes in fit.solution.relations.items():
        used = np.flatnonzero(slopes).tolist()
        used.sort(key=lambda j: j < first and slopes[j] * slopes[first:].max(initial=0) != 0)
        parts = []
        for j in used[:most_terms]:
            size = number(abs(slopes[j]), 6).replace(",", "")
            product = names[j] if size == "1" else f"{size}·{names[j]}"
            parts += ["−" if slopes[j] < 0 else "+", size if j < first else product]
        if most_terms and len(used) > most_terms:
            parts += ["+", f"{len(used) - most_terms} more terms"]
        if fit.levels.are_free:
            free = "the effects of" if fit.levels.has_slopes else "a constant for each"
            parts += ["+", f"{free} {listed(own.label for own in fit.levels.groupings)}"]
        found[names[column]] = (parts[0].strip("+") + " ".join(parts[1:])) if parts else "0"
    return found


def strict_object(values: Mapping[str, Any]) -> dict[str, Any]:
    return {key: strict(item) for key, item in values.items()}


def strict(value: Any) -> Any:
    """Plain data for strict JSON: null for whatever is not finite."""
    if isinstance(value, Mapping):
        return strict_object(value)
    if isinstance(value, np.ndarray):
        return strict(value.tolist())
    if isinstance(value, list | tuple):
        return [strict(item) for item in value]
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    return value


def whole(value: float) -> float:
    return int(value) if float(value).is_integer() else float(value)


@fork_safe
def stacked(key: str, tables: dict[str, pl.DataFrame]) -> pl.DataFrame:
    """The tables one below the other, led by their labels in a column named `key`."""
    return pl.concat(
        table.rename({key: f"{key} (level)"}, strict=False).insert_column(0, pl.lit(label).alias(key))
        for label, table in tables.items()
    )

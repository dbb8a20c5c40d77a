"""The coefficients of one model, or of several side by side."""

from collections.abc import Mapping, Sequence
from typing import Any

from ordinate.display.alignment import shared_names
from ordinate.display.paper.choices import Choices, RowName
from ordinate.display.paper.table import PaperTable
from ordinate.fitted.levels.categories import PooledCategory
from ordinate.fitted.variance_shares import VarianceShares
from ordinate.model.model import Model
from ordinate.model.text.blocks import interval_titles
from ordinate.model.text.references import differing_references
from ordinate.model.text.summary import coefficient_cells

_SUMS = ("Log-likelihood", "AIC", "Deviance")  # over the rows, so that small differences need more digits


def _aligned(
    models: Sequence[Model], choices: Choices
) -> tuple[list[RowName], list[dict[str, dict[str, Any]]]]:
    """The rows that any model has, and each model's figures by row."""
    rows: dict[str, RowName] = {}
    each: list[dict[str, dict[str, Any]]] = []
    for model, names in zip(models, shared_names(models)):
        table = model.intervals(choices.level or 0.95).to_dicts()
        each.append({})
        for figures, (name, term), is_pooled in zip(table, names, model._fit.layout.pooled):
            if not is_pooled:  # its spread stands for its levels
                rows.setdefault(name, RowName(name, (term,)))
                each[-1][name] = figures
    return list(rows.values()), each


def _chosen(rows: Sequence[RowName], choices: Choices) -> tuple[dict[str, str], list[str]]:
    """The label of each row to show, and the note on the others."""
    choices = choices.spelled_as(rows)
    places = choices.places(rows)
    labels = {rows[i].name: choices.label(rows[i].name, rows[i].wholes[0]) for i in places}
    return labels, choices.left_out(rows, places)


def _estimate(row: Mapping[str, Any], choices: Choices) -> str:
    return "aliased" if row["estimate"] is None else choices.estimate(row)


def one_model(model: Model, choices: Choices) -> PaperTable:
    """A row for each coefficient, with the columns of the summary."""
    names, (values,) = _aligned([model], choices)
    labels, left_out = _chosen(names, choices)
    header, _ = coefficient_cells(model._fit, model.coefficients.clear())
    if model._fit.error_kind:
        low, high = interval_titles(choices.level or 0.95).values()
        header[-2:] = header[-2].replace("2.5%", low), high
        if choices.intervals:
            del header[2]
    rows = []
    for name, label in labels.items():
        row = values[name]
        figures: list[str] = []
        if model._fit.error_kind:
            if not choices.intervals:
                figures.append(choices.numeral(row["std_error"]))
            if "p" in header:
                figures += [choices.numeral(row["statistic"], 3), choices.p_numeral(row["p_value"])]
            figures += [choices.numeral(row["conf_low"]), choices.numeral(row["conf_high"])]
        if row["estimate"] is None:
            figures = [""] * len(figures)
        rows.append([label, _estimate(row, choices), *figures])
    settings = [*_settings([model], choices), *_random_effects([model], choices)]
    notes = [f"{title}: {text}." for title, text in settings]
    notes += [*left_out, *_legend({"this model": model}, choices)]
    return PaperTable(header=[*map(choices.heading, header)], rows=rows, notes=notes)


def side_by_side(models: Mapping[str, Model], choices: Choices) -> PaperTable:
    """A column for each model, with each error or interval under its estimate."""
    fitted = list(models.values())
    names, each = _aligned(fitted, choices)
    labels, left_out = _chosen(names, choices)
    rows = []
    for name, label in labels.items():
        rows.append([label, *(_estimate(own[name], choices) if name in own else "" for own in each)])
        if any(errors := [choices.error(own.get(name, {})) for own in each]):
            rows.append(["", *errors])
    brackets = [choices.brackets(choices.level or 0.95)] if choices.intervals else []
    return PaperTable(
        header=[*map(choices.title, ["Term", *models])],
        rows=rows,
        footer=[
            *_settings(fitted, choices),
            *_statistics(fitted, choices),
            *_random_effects(fitted, choices),
        ],
        notes=[*left_out, *brackets, *_legend(models, choices)],
    )


def _weights(model: Model, choices: Choices) -> str:
    design = model._fit.design
    if not design.weights:
        return ""
    return design.weighting.labelled(choices.label(design.weights.label))


def _meanings(models: Sequence[Model]) -> dict[str, Sequence[Any]]:
    """What a coefficient's name does not tell: quantiles, noise, and the references that differ."""
    quantiles = [model._fit.likelihood.quantile for model in models]
    references = differing_references([model._fit.layout for model in models])
    found: dict[str, Sequence[Any]] = {"Quantile": quantiles} if any(quantiles) else {}
    if any(noises := [model._fit.design.noise for model in models]):
        found["Noise"] = [noise and noise.formula.text for noise in noises]
    return found | {f"Reference of {name}": levels for name, levels in references.items()}


def _settings(models: Sequence[Model], choices: Choices) -> list[list[str]]:
    """A row for each setting in which the models differ or leave the default."""
    formulas = [model._fit.design.formula for model in models]
    responses = [formula.responses[0].label for formula in formulas]
    methods = [model.method for model in models]
    weights = [_weights(model, choices) for model in models]
    errors = [model._fit.error_kind or "" for model in models]
    absorbed = [" + ".join(own.label for own in formula.absorbed) for formula in formulas]
    rows = []
    if len(set(responses)) > 1:
        rows.append(["Response", *map(choices.label, responses)])
    if set(methods) != {"least squares"}:
        rows.append(["Method", *methods])
    if any(links := [model._fit.likelihood.link_name for model in models]):
        rows.append(["Link", *links])
    if any(events := [[levels[1] for levels in model._fit.design.events.values()] for model in models]):
        rows.append(["Event", *(choices.title("".join(event)) for event in events)])
    for title, values in _meanings(models).items():
        rows.append([choices.label(title), *(str(value or "") for value in values)])
    if any(weights):
        rows.append(["Weights", *weights])
    if set(errors) - {"classical", ""}:
        rows.append(["Std. errors", *map(choices.label, errors)])
    if any(absorbed):
        rows.append(["Absorbed", *map(choices.label, absorbed)])
    return [[choices.title(title), *cells] for title, *cells in rows]


def _shares(model: Model) -> dict[str, float]:
    """As in the summary, a mixed model's own R² take the place of the usual ones."""
    found = {"R²": model.r_squared, "Adjusted R²": model.adj_r_squared}
    if not (shares := VarianceShares.of(model._fit)):
        return found
    if shares.has_r_squared:
        found = {"Marginal R²": shares.marginal_r_squared, "Conditional R²": shares.conditional_r_squared}
    return found | {"ICC": shares.icc}


def _statistics(models: Sequence[Model], choices: Choices) -> list[list[str]]:
    shares = list(map(_shares, models))
    rows = [["Rows", *(f"{model.n:,}" for model in models)]]
    for title in ("R²", "Adjusted R²", "Marginal R²", "Conditional R²", "ICC"):
        rows.append([title, *(choices.numeral(own.get(title), least_places=3) for own in shares)])
    rows.append(["σ", *(choices.numeral(model.sigma) for model in models)])
    each = [model._fit.likelihood.figures(model._statistics) for model in models]
    for title in dict.fromkeys(title for own in each for title in own):
        digits = (6, 0) if title in _SUMS else (4, 3)
        rows.append([title, *(choices.numeral(own.get(title), *digits) for own in each)])
    return [[choices.title(title), *cells] for title, *cells in rows if set(cells) != {choices.numeral(None)}]


def _random_effects(models: Sequence[Model], choices: Choices) -> list[list[str]]:
    """The spreads, the correlations and the number of levels of each grouping that any model has."""
    rows, each = [], [{category.name: category for category in model._fit.pooled} for model in models]
    for name in dict.fromkeys(name for own in each for name in own):
        cells = [
            _of_grouping(own[name], model._fit.sigma, choices) if name in own else {}
            for model, own in zip(models, each)
        ]
        titles = sorted(dict.fromkeys(title for own in cells for title in own), key=lambda title: title[0])
        rows += [[title[1], *(own.get(title, "") for own in cells)] for title in titles]
    return rows


def _of_grouping(category: PooledCategory, sigma: float, choices: Choices) -> dict[tuple[int, str], str]:
    """Cells by the rank of their kind of row, and its title."""
    name, found = choices.label(category.name), {}
    for slope, spread in zip(category.slopes, category.spreads(sigma)):
        title = f"SD of {name}" if slope == "Intercept" else f"SD of {choices.label(slope)} by {name}"
        found[0, title] = choices.numeral(float(spread))
    for a, b, r in category.correlations():
        found[1, f"Correlation of {choices.label(a)} and {choices.label(b)} by {name}"] = choices.numeral(r)
    return found | {(2, f"Levels of {name}"): f"{len(category.labels):,}"}


def _legend(models: Mapping[str, Model], choices: Choices) -> list[str]:
    return choices.legend({name: m.coefficients["p_value"].is_not_null().any() for name, m in models.items()})


def exact_rows(
    fitted: Mapping[str, Model], choices: Choices, *, is_single: bool
) -> tuple[list[Sequence[Any]], range]:
    """The header and the rows with their numbers unrounded, and the places of the estimates.

    Quantiles and references are the last columns.
    """
    columns = ["estimate", *choices.error_columns]
    if is_single:
        columns = fitted[""].coefficients.drop("term", *["std_error"] * choices.intervals).columns
    leads = [""] if is_single else [f"{choices.title(name)} " for name in fitted]
    names, each = _aligned([*fitted.values()], choices)
    header, meanings = ["term", *(lead + column for lead in leads for column in columns)], []
    for title, values in _meanings([*fitted.values()]).items():
        header += [lead + choices.label(title[0].lower() + title[1:]) for lead in leads]
        meanings += [value or None for value in values]
    rows = [
        [label, *(own.get(name, {}).get(column) for own in each for column in columns), *meanings]
        for name, label in _chosen(names, choices)[0].items()
    ]
    return [header, *rows], range(1, 1 + len(fitted) * len(columns), len(columns))

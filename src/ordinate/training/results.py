"""From the models of a fit to what the caller gets, and back."""

from collections.abc import Mapping
from dataclasses import replace

from ordinate.design.design import Design
from ordinate.errors import ConvergenceWarning, OptionError, warn
from ordinate.formula.nodes import columns_in
from ordinate.model.model import Model
from ordinate.model.models import Models
from ordinate.model.quantile_models import QuantileModels
from ordinate.model.series_model import SeriesModel
from ordinate.notes import of_kind


def members(result: Model | Mapping[str, Model]) -> list[Model]:
    return [result] if isinstance(result, Model) else list(result.values())


def shared_design(model: Model | Models) -> Design:
    """The design that a model was fitted with, with all of its responses."""
    if isinstance(model, Model):
        return _as_given(model._fit.design)
    if isinstance(model, SeriesModel):
        raise model._refusal("update or merging")
    if not isinstance(model, Models):
        raise OptionError(
            f"Expected a fitted model, not a {type(model).__name__}. For a saved one, call load first."
        )
    design = _as_given(next(iter(model.values()))._fit.design)
    if model.by:
        return design
    responses = tuple(dict.fromkeys(each._fit.design.formula.responses[0] for each in model.values()))
    text = ", ".join(factor.source for factor in responses) + design.formula.text[len(responses[0].source) :]
    return replace(design, formula=replace(design.formula, text=text, responses=responses))


def _as_given(design: Design) -> Design:
    """Without the scale that its fit gave any sampling weights."""
    if not design.weighting.has_likelihood:
        design = replace(design, weighting=design.weighting.unmeasured())
    return design.with_instruments()


def design_like(design: Design, like: Design) -> Design:
    """The design of another model, whose learned state is to be shared."""
    own = set(columns_in(*(factor.node for factor in like.formula.responses))) | set(like.predictors)
    first, second = ((each.formula.text, each.weights, each.weighting) for each in (design, like))
    if len({each.noise and each.noise.formula.text for each in (design, like)}) > 1:
        noise = repr(like.noise.formula.text) if like.noise else "not given by a formula"
        raise OptionError(f"--like needs the same noise as that model, whose noise is {noise}.")
    if not (first == second and own <= set(design.kinds)):
        raise OptionError(
            "--like needs the same formula and weights as that model, "
            f"whose formula is {like.formula.text!r}."
        )
    zones = {column: zone for column, zone in design.zones.items() if column not in like.kinds}
    return replace(
        like,
        kinds={**design.kinds, **like.widened(design.kinds).kinds},
        zones={**zones, **like.zones},
        own_clocks=like.own_clocks | design.own_clocks.difference(like.kinds),
        paddings={**design.paddings, **like.paddings},
        target=design.target,
        timeline=design.timeline,
        label_columns={**like.label_columns, **design.label_columns},
    )


def one_or_many(models: list[Model], *, by_quantile: bool = False) -> Model | Models:
    if by_quantile:
        return QuantileModels._of_each(models)
    if len(models) == 1:
        return models[0]
    return Models._of({model._fit.design.formula.responses[0].label: model for model in models}, None, ())


def warn_unconverged(result: Model | Models) -> Model | Models:
    if not result.converged:
        failed = next(model for model in members(result) if not model.converged)
        reasons = of_kind("unconverged", failed._notes)
        warn(str(reasons[0]) if reasons else "The fit did not converge.", ConvergenceWarning)
    return result

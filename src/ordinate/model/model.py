"""The fitted model."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import polars as pl

from ordinate.answers import contrasts
from ordinate.answers.draws import posterior_draws
from ordinate.answers.hypotheses import anova, restrictions
from ordinate.answers.hypotheses.mixed_anova import mixed_anova
from ordinate.arguments import checked
from ordinate.checks import inflation
from ordinate.design.rows.row_filter import RowFilter
from ordinate.errors import OptionError
from ordinate.files import PathLike
from ordinate.fitted.fit import Fit
from ordinate.fitted.goodness import statistics_of
from ordinate.fitted.statistics import Statistics
from ordinate.forks import fork_safe
from ordinate.keywords import in_callers_terms
from ordinate.model import frames
from ordinate.model.base import BaseModel
from ordinate.model.details import details_of
from ordinate.model.diagnosis import Diagnosis, diagnosis
from ordinate.model.passes.influence_table import influence_table
from ordinate.model.passes.outputs import RowRequest
from ordinate.model.record import Record
from ordinate.model.text.blocks import Block, Medium
from ordinate.model.text.spelling import chosen_formula
from ordinate.model.text.summary import summary
from ordinate.options import check_choice, check_count
from ordinate.prediction.predictor import Predictor
from ordinate.tables.batch import MISSING
from ordinate.text import as_typed

_JSON_FIELDS = (
    "formula method trained_on n n_dropped rank df_model df_resid sigma sigma_ml r_squared adj_r_squared "
    "f_statistic f_p_value log_lik aic bic digits converged details aliased notes"
)


@dataclass(frozen=True, eq=False, repr=False)
class Model(BaseModel):
    """A fitted linear model. It never changes, and holds no rows. Printing it gives the summary.

    What is undefined is NaN in an attribute and null in a table.

    >>> import ordinate as od
    >>> model = od.fit({"y": [3.0, 5, 7, 9.5], "x": [1.0, 2, 3, 4]}, "y ~ x")
    >>> model.coefficients["term"].to_list(), round(model.r_squared, 4)
    (['Intercept', 'x'], 0.9968)
    >>> model.predict({"x": [2.5]})["prediction"].to_list()
    [6.125]
    """

    _fit: Fit
    _record: Record

    @cached_property
    def _statistics(self) -> Statistics:
        return statistics_of(self._fit)

    @property
    def formula(self) -> str:
        """The formula as it was written."""
        return self._fit.design.formula.text

    @property
    def chosen_formula(self) -> str:
        """A formula that gives the columns that `auto` or a target chose. Otherwise it is `formula`."""
        return chosen_formula(self._fit.design)

    @property
    def method(self) -> str:
        """How θ was estimated, such as `"least squares"` or `"ridge"`."""
        return self._fit.method

    @property
    def trained_on(self) -> str:
        """The source, and which of its rows."""
        return self._record.trained_on

    @property
    def n(self) -> int:
        """The number of rows used."""
        return round(self._fit.n + (self._record.n_copies or 0))

    @property
    def n_dropped(self) -> int:
        """The number of rows dropped for a missing value."""
        return self._record.n_dropped

    @property
    def rank(self) -> int:
        """The number of coefficients estimated, absorbed and random effects included."""
        solution = self._fit.solution
        columns = solution.df_model if self._fit.offers.tests else (~solution.aliased).sum()
        return int(columns) + self._fit.levels.rank

    @property
    def df_model(self) -> float:
        """The effective degrees of freedom of the fit. Without a penalty, this is the rank."""
        return frames.whole(self._fit.df_model)

    @property
    def df_resid(self) -> float:
        """`n` less `df_model`."""
        return frames.whole(self._fit.df_resid)

    @property
    def sigma(self) -> float:
        """The noise's standard deviation, from the unbiased estimate of its variance.

        For Huber's loss it is the robust scale, and a quantile or a family has none.
        """
        return self._fit.sigma if self._fit.likelihood.has_gaussian_noise else self._statistics.sigma

    @property
    def sigma_ml(self) -> float:
        """The maximum-likelihood σ, which divides by `n`."""
        return self._statistics.sigma_ml

    @property
    def r_squared(self) -> float:
        """R², about zero if there is no intercept."""
        return self._statistics.r_squared

    @property
    def adj_r_squared(self) -> float:
        """R² adjusted for the degrees of freedom."""
        return self._statistics.adj_r_squared

    @property
    def f_statistic(self) -> float:
        """F for all terms together; a Wald test with robust errors or instruments."""
        return self._statistics.f_statistic

    @property
    def f_p_value(self) -> float:
        """The p-value of `f_statistic`."""
        return self._statistics.f_p_value

    @property
    def log_lik(self) -> float:
        """The log-likelihood. With `(1 | g)` it is the restricted one, as in lme4; a family then has none."""
        return self._statistics.log_lik

    @property
    def aic(self) -> float:
        """Akaike's criterion, with σ counted as a parameter."""
        return self._statistics.aic

    @property
    def bic(self) -> float:
        """The Bayesian criterion, with σ counted as a parameter."""
        return self._statistics.bic

    @property
    def digits(self) -> float | None:
        """How many digits of the coefficients, at least, are free of our rounding. None if unknown."""
        return self._fit.solution.digits

    @property
    def converged(self) -> bool:
        """False if an iterative solver ran out of steps."""
        return self._fit.solution.converged

    @property
    def notes(self) -> tuple[str, ...]:
        """All that the fit did, or met, that you should know."""
        return tuple(in_callers_terms(str(note)) for note in self._notes)

    @property
    def _notes(self) -> tuple[str, ...]:
        return self._record.notes

    @property
    def details(self) -> dict[str, float]:
        """The solver's own figures, such as `ridge`, `lasso`, `log_evidence`, `steps` and `epochs`.

        A fit of a `target` adds `held_out_rmse`, `held_out_mae` and the like, in the target's own units.
        Random effects of g add `spread[g]`, `spread[x | g]`, `correlation[Intercept, x | g]` and `levels[g]`,
        with `icc`, `marginal_r_squared` and `conditional_r_squared`.
        Instruments add `first_stage_f` (the smallest), `wu_hausman` and `sargan`, where they are defined.
        Absorbed categories add `within_r_squared`.
        """
        return details_of(self._fit, self._record, self._statistics)

    @property
    def coefficients(self) -> pl.DataFrame:
        """`term`, `estimate`, `std_error`, `statistic`, `p_value`, `conf_low` and `conf_high`, at 95%."""
        return self._coefficients.clone()

    @cached_property
    def _coefficients(self) -> pl.DataFrame:
        return frames.coefficient_table(self._fit, 0.95)

    @property
    def noise(self) -> pl.DataFrame:
        """The same table for log σ, where the noise varies. Its intercept is log σ at terms of zero."""
        return frames.noise_table(self._fit)

    @property
    def estimates(self) -> dict[str, float]:
        """Each coefficient by name."""
        return dict(zip(self._fit.layout.names, frames.estimates_of(self._fit).tolist()))

    @property
    def std_errors(self) -> dict[str, float]:
        """Each standard error by name."""
        return dict(zip(self._fit.layout.names, self._fit.std_errors().tolist()))

    @property
    def aliased(self) -> dict[str, str]:
        """Each column that depends on earlier ones, with what it equals."""
        return frames.relations(self._fit)

    @property
    def effects(self) -> pl.DataFrame:
        """Each `level` and its absorbed or random `effect`; also `category` and `term`, if several."""
        return frames.effect_table(self._fit)

    @property
    def trace(self) -> pl.DataFrame:
        """A descent's `step`, `loss`, `gradient_norm`, `learning_rate` and coefficients."""
        if self._fit.solution.trace is None:
            raise OptionError("This model has no trace. Fit it with --solver gd or sgd, and save it in full.")
        return frames.trace_table(self._fit.solution.trace, self._fit.layout.names)

    @property
    def path(self) -> pl.DataFrame:
        """The fit and its coefficients over a range of penalties, with the tuning error if one was chosen."""
        from ordinate.model.penalty_path import path_of

        return frames.trace_table(path_of(self._fit, self._record), self._fit.layout.names)

    @checked
    def intervals(self, level: float = 0.95) -> pl.DataFrame:
        """The coefficient table with intervals at another level."""
        return frames.coefficient_table(self._fit, level)

    @fork_safe
    def standardized(self) -> pl.DataFrame:
        """The coefficients in standard deviations of the response, for one of their own column.

        Under a family they stay on the link's scale.
        """
        factors = pl.Series(inflation.standardising_factors(self._fit))
        scaled = pl.col("estimate", "std_error", "conf_low", "conf_high")
        table = self.coefficients.with_columns(scaled * factors).fill_nan(None)
        return table.slice(int(self._fit.design.has_intercept_column))

    @checked
    def anova(self, kind: Literal["sequential", "drop-one", "II", "III"] = "sequential") -> pl.DataFrame:
        """A test of each term: after those before it, after all the others, or of R's types II and III."""
        check_choice("kind", kind, tuple(anova.KINDS))
        if self._fit.offers.free_tests:
            return mixed_anova(self._fit, kind)
        return anova.KINDS[kind](self._fit)

    @property
    def covariance(self) -> pl.DataFrame:
        """The covariance of the coefficients, of the model's own kind: `term`, then a column for each."""
        return contrasts.covariance(self._fit)

    @fork_safe
    @checked
    def wald(self, hypothesis: str) -> pl.DataFrame:
        """Test linear equations in the coefficients, such as `"a = b, c = 0"`, or a whole term by name.

        A range of levels, such as `"since[-5:-2]"`, stands for each of their coefficients. Both ends count.
        """
        return restrictions.wald(self._fit, hypothesis)

    def vif(self) -> pl.DataFrame:
        """Each term's variance inflation."""
        return inflation.inflation(self._fit)

    @checked
    def sample(self, n: int = 1000, *, seed: int = 0) -> pl.DataFrame:
        """Draws of θ and `sigma` from the posterior. For least squares the prior is flat."""
        check_count(as_typed("--draws", "n"), n, 1)
        check_count(as_typed("--seed", "seed"), seed, 0)
        return frames.trace_table(posterior_draws(self._fit, n, seed), self._fit.layout.names)

    @fork_safe
    @checked
    def influence(
        self,
        data: Any,
        *,
        keep: Sequence[str] = (),
        output: PathLike | None = None,
        threads: int | None = None,
        scheduler: Any = None,
    ) -> Any:
        """Each training row's fitted value, residuals, leverage and Cook's distance, as `predict` writes."""
        asked = RowRequest(data, keep, output, threads, scheduler)
        return influence_table(self._fit, self._record.sample, asked)

    @fork_safe
    def diagnose(self, data: Any, *, threads: int | None = None, scheduler: Any = None) -> Diagnosis:
        """Check the model's assumptions on its training rows."""
        return diagnosis(self._fit, self._record.sample, data, threads, scheduler)

    def to_dict(self) -> dict[str, Any]:
        """What `fit --json` prints: strict JSON data, with None for what is undefined."""
        values = {name: getattr(self, name) for name in _JSON_FIELDS.split()}
        if target := self._fit.design.target:
            values["target"] = target
        if self._fit.design.is_searched:
            values["chosen_formula"] = self.chosen_formula
        if where := self._record.where:
            values |= {"where": where.text, "n_filtered": self._record.n_filtered}
        values |= {"std_error_kind": self._fit.error_kind, "coefficients": self._coefficients.to_dicts()}
        if self._record.drivers is not None:
            values["drivers"] = frames.driver_table(self._record.drivers).to_dicts()
        if self._fit.noise:
            values["noise"] = self.noise.to_dicts()
        return frames.strict_object(values)

    def _predictors(self) -> dict[str, Predictor]:
        return {"": Predictor(self._fit.design, {MISSING: self._fit})}

    def _fitted(self) -> dict[str, tuple[Fit, Record]]:
        return {MISSING: (self._fit, self._record)}

    @property
    def _where(self) -> RowFilter | None:
        return self._record.where

    def _joined(self, tables: Iterable[pl.DataFrame]) -> pl.DataFrame:
        return next(iter(tables))

    def _blocks(self, medium: Medium) -> list[Block]:
        return summary(self._fit, self._record, medium)

"""The plans of an evaluation. Folds and candidates run side by side, so they share their passes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import numpy as np
import polars as pl

from ordinate.design.design import Design
from ordinate.design.inverse import inverse_of
from ordinate.errors import DataError, FormulaError, OptionError
from ordinate.evaluation.holdout import Dealer, check_folds, folds_from
from ordinate.evaluation.result import Evaluation
from ordinate.inference.fit import Fit
from ordinate.inference.predictor import Predicted
from ordinate.inference.rowwise import Residuals
from ordinate.inference.scoring import Tally, score_batch
from ordinate.model.inputs import table_for
from ordinate.model.model import Model
from ordinate.model.score import Score, score_of
from ordinate.scan.partitions import Partition, Shuffled, Subset
from ordinate.scan.plans import Plan, add, together
from ordinate.tables.batch import Batch
from ordinate.text import counted
from ordinate.training.context import Setting
from ordinate.training.main_pass import all_but_each, summed
from ordinate.training.pipeline import finishing, fitting
from ordinate.training.preparation import learns

_CURVE_STEPS = (1, 2, 4, 8, 12, 16)  # sixteenths of the training rows
Scorer = Callable[[Model], Plan[Tally | None]]


def _fitted(design: Design, setting: Setting) -> Plan[Model]:
    return (yield from fitting(design, setting))[0]


def _scored(subset: Subset, model: Model) -> Plan[Tally | None]:
    return (yield partial(_score, model._predictor(), model._fit.means, subset))  # type: ignore[no-any-return]


def _score(predictor: Any, means: tuple[float, float], subset: Subset, batch: Batch) -> Tally | None:
    batch = subset(batch)
    return score_batch(predictor, means, batch) if batch.count else None


def _bare(setting: Setting) -> Setting:
    """For a fit that is only scored: without the passes that change no prediction."""
    return replace(setting, recipe=replace(setting.recipe, conformal=False, skip_errors=True), is_part=True)


def _best(scores: Sequence[Score]) -> int:
    """A formula cannot win by declining to predict the hard rows: each such row costs what the baseline's do."""
    rows = max(score.n + score.n_unpredicted for score in scores)
    baseline = max((score.baseline_rmse for score in scores if score.n), default=None)
    if baseline is None:
        raise DataError(
            "No validation row could be predicted, so no formula can be chosen. Use more rows, or --missing impute."
        )
    errors = [
        np.hypot(s.rmse * (s.n / rows) ** 0.5, baseline * (1 - s.n / rows) ** 0.5) if s.n else np.inf
        for s in scores
    ]
    return int(np.argmin(errors))


@dataclass(frozen=True, eq=False)
class Trial:
    designs: list[Design]
    setting: Setting
    dealer: Dealer
    curve: bool
    split_columns: tuple[str, ...]

    def _result(self, model: Model, scheme: str, rows: Subset, **parts: Any) -> Evaluation:
        scores = {name: score for name, score in parts.items() if isinstance(score, Score)}
        held_out = [
            f"{'Held out' if name == 'cv' else name.capitalize()}: {note}"
            for name, score in scores.items()
            if name != "train"
            for note in score.notes
        ]
        notes = (*parts.pop("notes", ()), *held_out, *model.notes)
        return Evaluation(
            model=model,
            scheme=scheme,
            notes=notes,
            _training_rows=rows,
            _split_columns=self.split_columns,
            **parts,
        )

    def on_split(self, shares: tuple[float, float, float]) -> Plan[Evaluation]:
        setting = self.setting
        partition = yield from self.dealer.dealt(shares, setting.recipe.seed, setting.subset)
        train, validation, test = (setting.subset.among(partition, [part]) for part in range(3))
        split = "/".join(f"{100 * share:g}" for share in shares if share)
        how = f"a {split} split {self.dealer.manner()}" + (
            "" if self.dealer.time else f", seed {setting.recipe.seed}"
        )
        scorers = [
            partial(_scored, rows) if share else None for rows, share in zip((validation, test), shares[1:])
        ]
        return (
            yield from self._chosen_and_tested(
                setting.within(train, f"{setting.source} (the training part of {how})"),
                f"Scored on {how}.",
                *scorers,
            )
        )

    def on_separate_data(self, validation: Any, test: Any, scanning: Callable[..., Any]) -> Plan[Evaluation]:
        def scored(data: Any, model: Model) -> Plan[Tally | None]:
            table = tables[id(data)] = tables.get(id(data)) or table_for(widest, data, outcomes=True)
            with scanning(table) as scanner:
                return table.retrying(lambda: scanner.run(_scored(Subset(), model)))  # type: ignore[no-any-return]
            yield  # a plan with no pass over the training data

        tables: dict[int, Any] = {}
        terms = tuple(term for design in self.designs for term in design.formula.terms)
        offsets = tuple(offset for design in self.designs for offset in design.formula.offsets)
        kinds = {column: kind for design in self.designs for column, kind in design.kinds.items()}
        widest = replace(
            self.designs[0],
            formula=replace(self.designs[0].formula, terms=terms, offsets=offsets),
            kinds=kinds,
        )
        scorers = [None if data is None else partial(scored, data) for data in (validation, test)]
        return (yield from self._chosen_and_tested(self.setting, "Scored on separate data.", *scorers))

    def _chosen_and_tested(
        self, training: Setting, scheme: str, validation: Scorer | None, test: Scorer | None
    ) -> Plan[Evaluation]:
        if validation is None and (len(self.designs) > 1 or self.curve):
            raise OptionError(
                "Choosing among formulas, and a learning curve, need a validation part: the test part is scored only once."
            )
        models = yield from together([_fitted(design, training) for design in self.designs])
        best, parts = 0, dict[str, Any]()
        if validation:
            scores = [
                score_of(tally) for tally in (yield from together([validation(model) for model in models]))
            ]
            best = _best(scores) if len(scores) > 1 else 0
            parts["validation"] = scores[best]
            if len(scores) > 1:
                columns = {
                    "validation_rmse": [s.rmse for s in scores],
                    "unpredicted": [s.n_unpredicted for s in scores],
                }
                parts["candidates"] = pl.DataFrame(
                    {
                        "formula": [m.formula for m in models],
                        **columns,
                        "chosen": np.arange(len(models)) == best,
                    }
                )
            if self.curve:
                parts["curve"] = yield from _learning_curve(self.designs[best], [(training, validation)])
        tallies = yield from together(
            [scorer(models[best]) for scorer in (partial(_scored, training.subset), test) if scorer]
        )
        parts |= dict(zip(("train", "test"), map(score_of, tallies)))
        for name, score in parts.items():
            if isinstance(score, Score) and not score.n + score.n_unpredicted:
                raise DataError(f"The {name} part has no rows with a response. Use more data, or --folds.")
        return self._result(models[best], scheme, training.subset, **parts)

    def over_folds(self, count: int | None, column: str | None) -> Plan[Evaluation]:
        setting, in_time = self.setting, bool(self.dealer.time)
        if column:
            partition, labels = yield from folds_from(column)
            scheme = f"Scored over the {len(labels)} folds in {column}."
        else:
            assert count is not None
            partition = yield from self.dealer.dealt(
                [1 / (count + in_time)] * (count + in_time), setting.recipe.seed, setting.subset
            )
            labels = [str(fold + 1 - in_time) for fold in range(count + in_time)]
            scheme = f"Scored over {count} folds {self.dealer.manner()}" + (
                ", each trained on earlier rows." if in_time else f", seed {setting.recipe.seed}."
            )
        return (yield from self._cross_validated(partition, labels, scheme))

    def _cross_validated(self, partition: Partition, labels: list[str], scheme: str) -> Plan[Evaluation]:
        setting, design, in_time = self.setting, self.designs[0], bool(self.dealer.time)
        parts = range(len(labels))
        held = parts[in_time:]
        others = [[j for j in parts if (j < k if in_time else j != k)] for k in held]
        trainings = [
            _bare(
                setting.within(
                    setting.subset.among(partition, js), f"{setting.source} without fold {labels[k]}"
                )
            )
            for k, js in zip(held, others)
        ]
        if len(self.designs) > 1:
            plans = [self._chosen_within(each) for each in (*trainings, setting)]
        elif learns(design, setting.recipe) or setting.recipe.tunes_by_folds or in_time:
            plans = [_fitted(design, each) for each in (*trainings, setting)]
        else:  # nothing is learned, so a fold's training moments are the sum of the other folds'
            sums = yield from setting.gathering(design).by_part(partition, len(labels))
            plans = [
                _first(finishing(*pair))
                for pair in (*zip(all_but_each(sums), trainings), (summed(sums), setting))
            ]
        *models, final = yield from together(plans)
        scorers = [partial(_scored, setting.subset.among(partition, [k])) for k in held]
        tallies = yield from together([scorer(model) for scorer, model in zip(scorers, models)])
        scores = [score_of(tally) for tally in tallies]
        table = {
            "fold": labels[in_time:],
            **{
                name: [getattr(s, name) for s in scores]
                for name in ("n", "n_unpredicted", "rmse", "mae", "r_squared")
            },
        }
        extras: dict[str, Any] = {
            "notes": [
                f"The fit did not converge in {counted(n, 'fold')}."
                for n in [sum(not m.converged for m in models)]
                if n
            ]
        }
        if len(self.designs) > 1:
            chosen = Counter(model.formula for model in models)
            formulas = [each.formula.text for each in self.designs]
            extras["candidates"] = pl.DataFrame(
                {
                    "formula": formulas,
                    "folds_chosen_in": [chosen[f] for f in formulas],
                    "chosen": [f == final.formula for f in formulas],
                }
            )
            design = self.designs[formulas.index(final.formula)]
        if self.curve:
            extras["curve"] = yield from _learning_curve(design, list(zip(trainings, scorers))[:10])
        cv = score_of(reduce(add, tallies))
        return self._result(
            final, scheme, setting.subset, cv=cv, folds=pl.DataFrame(table).fill_nan(None), **extras
        )

    def _chosen_within(self, setting: Setting) -> Plan[Model]:
        """Choose a formula on a quarter of these rows, held out in the same manner; then fit it on them all."""
        inner = yield from self.dealer.dealt([0.75, 0.25], setting.recipe.seed + 3, setting.subset)
        train, validation = (setting.subset.among(inner, [part]) for part in range(2))
        models = yield from together(
            [_fitted(design, _bare(setting.within(train))) for design in self.designs]
        )
        scores = [
            score_of(tally)
            for tally in (yield from together([_scored(validation, model) for model in models]))
        ]
        return (yield from _fitted(self.designs[_best(scores)], setting))

    def leaving_one_out(self) -> Plan[Evaluation]:
        setting, design, recipe = self.setting, self.designs[0], self.setting.recipe
        scheme = "Scored by leaving out one row at a time."
        if (
            len(self.designs) > 1
            or self.curve
            or design.frequency
            or learns(design, recipe)
            or recipe.solver
            or recipe.penalty
            or recipe.bounds
        ):
            count = (yield _count) or 0
            if count < 2:
                raise DataError("Leaving one row out needs at least two.")
            check_folds(count)
            result = yield from self._cross_validated(
                _own_row, [str(row + 1) for row in range(count)], scheme
            )
            return replace(result, folds=None)
        model = yield from _fitted(design, setting)
        tally = yield partial(
            score_batch,
            model._predictor(),
            model._fit.means,
            left_out=partial(_left_out, model._fit, recipe.also),
        )
        return self._result(model, scheme, setting.subset, cv=score_of(tally))


def _first(plan: Plan[list[Model]]) -> Plan[Model]:
    return (yield from plan)[0]


def _count(batch: Batch) -> int:
    return batch.count


def _own_row(batch: Batch) -> Any:
    return batch.rows


def _left_out(fit: Fit, also: tuple[str, ...], batch: Batch, predicted: Predicted) -> Predicted:
    """Without row i, least squares would miss it by r / (1 − leverage)."""
    values = predicted.columns["prediction"].copy()
    if rows := Residuals.of(fit, batch, also):
        at, leverage = np.searchsorted(batch.rows, rows.batch.rows), rows.leverages("Leaving one out")
        values[at] -= rows.residuals * leverage / np.where(leverage == 1, np.nan, 1 - leverage)
        predicted.notes.add(
            at[leverage == 1], "the other rows say nothing of it (its leverage is one)", blocks=True
        )
    undo = inverse_of(fit.design)
    return Predicted(
        {"prediction": values} | ({"prediction_original": undo(values)} if undo else {}), predicted.notes
    )


def _learning_curve(design: Design, folds: list[tuple[Setting, Any]]) -> Plan[pl.DataFrame]:
    def point(setting: Setting, held_out: Scorer, steps: int) -> Plan[tuple[Any, Any] | None]:
        rows = setting.subset.among(
            Shuffled(tuple(range(_CURVE_STEPS[-1])), setting.recipe.seed + 4), range(steps)
        )
        try:
            model = yield from _fitted(design, replace(_bare(setting.within(rows)), unvouched=frozenset()))
        except (DataError, FormulaError):  # too few rows for this formula
            return None
        return tuple((yield from together([_scored(rows, model), held_out(model)])))  # type: ignore[return-value]

    points = yield from together(
        [point(setting, scorer, steps) for steps in _CURVE_STEPS for setting, scorer in folds]
    )
    rows = []
    for start in range(0, len(points), len(folds)):
        if None not in (own := points[start : start + len(folds)]):
            train, held_out = map(score_of, reduce(add, filter(None, own)))
            rows.append((round(train.n / len(folds)), train.rmse, held_out.rmse, held_out.n_unpredicted))
    schema = {
        "training_rows": pl.Int64,
        "train_rmse": pl.Float64,
        "validation_rmse": pl.Float64,
        "unpredicted": pl.Int64,
    }
    return pl.DataFrame(rows, schema=schema, orient="row").fill_nan(None)

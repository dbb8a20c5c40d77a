"""The plans of an evaluation. Folds and candidates run side by side, so they share their passes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from ordinate import limits
from ordinate.design.rows.sample import Partition, Sample
from ordinate.errors import DataError, OptionError
from ordinate.evaluation.candidates import (
    Candidate,
    Fitted,
    Scorer,
    best_of,
    handicap_notes,
    naming_rows,
    scored,
    separated_in,
)
from ordinate.evaluation.curve import learning_curve
from ordinate.evaluation.holdout import Splitter, check_folds, folds_from
from ordinate.evaluation.leave_one_out import left_out
from ordinate.evaluation.result import Evaluation
from ordinate.kernels.pair import Floats
from ordinate.model.passes.inputs import table_for
from ordinate.model.score import Score, score_of, table_of
from ordinate.notes import kind_of
from ordinate.prediction.predictor import Predictor
from ordinate.prediction.scoring import ScoreTally, score_batch
from ordinate.scan.backends import scanned
from ordinate.scan.lottery import Stream
from ordinate.scan.partitions import rows_in, singly_dealt, with_repeats
from ordinate.scan.plans import Plan, add, all_but_each, together
from ordinate.tables.batch import Batch
from ordinate.text import counted
from ordinate.training.context import Context
from ordinate.training.gathering.main_pass import Gathered, MainPass
from ordinate.training.groups import groups_of_gathered
from ordinate.training.pipeline import fit_gathered
from ordinate.training.preparation import learns
from ordinate.training.request.spec import Spec


class _Choice(NamedTuple):
    place: int  # of the candidate
    model: Fitted
    separated: set[int]  # see `separated_in`


@dataclass(frozen=True, eq=False)
class EvaluationPlans:
    candidates: list[Candidate]
    context: Context
    splitter: Splitter
    curve: bool
    split_columns: tuple[str, ...]
    level: float

    @property
    def _spec(self) -> Spec:
        """The candidates differ in their formulas, and share the options."""
        return self.candidates[0].spec

    @property
    def _formulas(self) -> list[str]:
        return [candidate.design.formula.text for candidate in self.candidates]

    def _result(self, model: Fitted, scheme: str, sample: Sample, **parts: Any) -> Evaluation:
        # Only the last rows say whether the model beats guessing, since others may say otherwise.
        judge = "test" if parts.get("test") else None
        held_out = [
            f"{'Held out' if name == 'cv' else name.capitalize()}: {note}"
            for name, score in parts.items()
            if isinstance(score, Score) and name != "train"
            for note in score.notes
            if judge in (None, name) or kind_of(note) != "no gain"
        ]
        of_model = (note for note in model._notes if kind_of(note) != "no gain")
        parts["_notes"] = (*parts.get("_notes", ()), *held_out, *of_model)
        if by := self._spec.by:
            scheme += f" Each {by} has a model of its own, and their errors are pooled."
        if target := self.candidates[0].design.target:
            scheme += f" Errors are in the units of {target}."
        columns = (*self.split_columns, *(sample.duplicates.identity.predictors if sample.duplicates else ()))
        return Evaluation(model=model, scheme=scheme, _sample=sample, _split_columns=columns, **parts)

    def _settled(self, sample: Sample, parts: Sequence[Context] = ()) -> Plan[list[Candidate]]:
        """`sample` has the rows of the model that is returned."""
        samples = [part.sample for part in parts]
        return together([candidate.settled(sample, samples) for candidate in self.candidates])

    def _partition(self, shares: Sequence[float], stream: Stream, context: Context) -> Plan[Partition]:
        return self.splitter.partition(shares, stream.seeded(self._spec.seed), context.sample)

    def _rows_in(self, sample: Sample, partition: Partition, parts: Sequence[int]) -> Sample:
        return rows_in(sample, self.candidates[0].design, partition, parts)

    def _predictor(self, model: Fitted) -> Predictor:
        """For a score that is reported in full."""
        return model._predictor().with_distributions(self.level)

    def on_split(self, shares: tuple[float, float, float]) -> Plan[Evaluation]:
        context = self.context
        partition = yield from self._partition(shares, Stream.HOLD_OUT, context)
        train, validation, test = (self._rows_in(context.sample, partition, [part]) for part in range(3))
        how = f"a {'/'.join(f'{100 * share:g}' for share in shares if share)} split {self.splitter.manner()}"
        if not self.splitter.time:
            how += f", seed {self._spec.seed}"
        training = context.within(train, f"{context.source} (the training part of {how})")
        held_out = zip((validation, test), shares[1:])
        scorers = [partial(scored, rows) if share else None for rows, share in held_out]
        return (yield from self._chosen_and_tested(training, f"Scored on {how}.", *scorers))

    def on_separate_data(
        self, validation: Any, test: Any, threads: int | None, scheduler: Any
    ) -> Plan[Evaluation]:
        """Each further table is opened once, with the columns that any candidate needs."""
        designs = [candidate.design.without_instruments() for candidate in self.candidates]
        sample = self.context.sample
        formula = replace(
            designs[0].formula,
            terms=tuple(term for design in designs for term in design.formula.terms),
            offsets=tuple(offset for design in designs for offset in design.formula.offsets),
        )
        kinds = {column: kind for design in designs for column, kind in design.kinds.items()}
        paddings = {column: padding for design in designs for column, padding in design.paddings.items()}
        clocks = frozenset(column for design in designs for column in design.own_clocks)
        widest = replace(designs[0], formula=formula, kinds=kinds, paddings=paddings, own_clocks=clocks)
        groupings = [column for design in designs for column in design.formula.grouping_columns]
        labels = [*filter(None, [self._spec.by]), *groupings, *Sample(sample.where).columns]
        tables: dict[int, Any] = {}

        def scored_on(data: Any, predictor: Predictor) -> Plan[ScoreTally | None]:
            yield from ()  # it takes no pass over the training data
            table = tables.get(id(data)) or table_for(widest, data, outcomes=True, labels=labels)
            tables[id(data)] = table
            return scanned(table, lambda scanner: scanner.run(scored(sample, predictor)), threads, scheduler)

        scorers = [None if data is None else partial(scored_on, data) for data in (validation, test)]
        return (yield from self._chosen_and_tested(self.context, "Scored on separate data.", *scorers))

    def _chosen_and_tested(
        self, training: Context, scheme: str, validation: Scorer | None, test: Scorer | None
    ) -> Plan[Evaluation]:
        """Fit every candidate on the training rows, choose by validation error, and test only the winner."""
        if validation is None and (len(self.candidates) > 1 or self.curve):
            raise OptionError(
                "Choosing among formulas, and a learning curve, need a validation part: "
                "the test part is scored only once."
            )
        candidates = yield from self._settled(training.sample)
        models = yield from together([candidate.fitted(training) for candidate in candidates])
        best, parts = 0, dict[str, Any]()
        if validation:
            tallies = yield from together([validation(self._predictor(model)) for model in models])
            scores = list(map(score_of, tallies))
            if len(scores) > 1:
                metric = self._spec.estimator.likelihood.metric
                best = best_of(scores, metric)
                parts["_notes"] = handicap_notes(self._formulas, separated_in(tallies) - {best})
                parts["candidates"] = pl.DataFrame(
                    {
                        "formula": self._formulas,
                        f"validation_{metric}": [getattr(score, metric) for score in scores],
                        "unpredicted": [score.n_unpredicted for score in scores],
                        "chosen": np.arange(len(models)) == best,
                    }
                )
            parts["validation"] = scores[best]
            if self.curve:
                parts["curve"] = yield from learning_curve(candidates[best], [(training, validation)])
        scorers = [partial(scored, training.sample), test]
        tallies = yield from together([scorer(self._predictor(models[best])) for scorer in scorers if scorer])
        parts |= dict(zip(("train", "test"), map(score_of, tallies)))
        for name, score in parts.items():
            if isinstance(score, Score) and not score.n + score.n_unpredicted:
                raise DataError(f"The {name} part has no rows with a response. Use more data, or --folds.")
        return self._result(models[best], scheme, training.sample, **parts)

    def over_column(self, column: str) -> Plan[Evaluation]:
        partition, labels = yield from folds_from(column, self.context.sample)
        scheme = f"Scored over the {len(labels)} folds in {column}."
        return (yield from self._cross_validated(partition, labels, scheme))

    def over_folds(self, count: int) -> Plan[Evaluation]:
        """In time order there is a part 0 as well, which is only ever trained on."""
        labels = [str(fold) for fold in range(0 if self.splitter.time else 1, count + 1)]
        partition = yield from self._partition([1 / len(labels)] * len(labels), Stream.HOLD_OUT, self.context)
        ending = "each trained on earlier rows" if self.splitter.time else f"seed {self._spec.seed}"
        scheme = f"Scored over {count} folds {self.splitter.manner()}, {ending}."
        return (yield from self._cross_validated(partition, labels, scheme))

    def _cross_validated(
        self, partition: Partition, labels: list[str], scheme: str, singly: bool = False
    ) -> Plan[Evaluation]:
        """K-fold cross-validation, with the held-out errors pooled; in time order, by an expanding window.

        It is nested: with several candidates, each fold chooses on its own training rows. With `singly`, a
        fold is one row, and training keeps the other repeats of its frequency weight.
        """
        context, design, parts = self.context, self.candidates[0].design, range(len(labels))
        held = parts[1:] if self.splitter.time else parts
        trainings = []
        for k in held:
            others = parts[:k] if self.splitter.time else [j for j in parts if j != k]
            source = f"{context.source} without fold {labels[k]}"
            if singly and design.weighting.are_repeats:
                rows = with_repeats(context.sample, design, partial(_but_one, context.sample, partition, k))
            else:
                rows = self._rows_in(context.sample, partition, others)
            trainings.append(context.as_trial(rows, source))
        settled = replace(self, candidates=(yield from self._settled(context.sample, trainings)))
        *fits, (best, final, separated) = yield from settled._fold_fits(partition, [*trainings, context])
        scorers: list[Scorer] = [partial(scored, self._rows_in(context.sample, partition, [k])) for k in held]
        predictors = [self._predictor(fit.model) for fit in fits]
        tallies = yield from together([scorer(predictor) for scorer, predictor in zip(scorers, predictors)])
        pooled = score_of(reduce(add, tallies))
        folds = table_of({"fold": [labels[k] for k in held]}, list(map(score_of, tallies)), pooled)
        extras: dict[str, Any] = {
            "folds": folds,
            "_notes": handicap_notes(self._formulas, separated - {best}),
        }
        if unconverged := sum(not fit.model.converged for fit in fits):
            extras["_notes"] += [f"The fit did not converge in {counted(unconverged, 'fold')}."]
        if len(self.candidates) > 1:
            chosen, places = Counter(fit.place for fit in fits), range(len(self.candidates))
            extras["candidates"] = pl.DataFrame(
                {
                    "formula": self._formulas,
                    "folds_chosen_in": [chosen[place] for place in places],
                    "chosen": [place == best for place in places],
                }
            )
        if self.curve:
            first_folds = list(zip(trainings, scorers))[:10]
            extras["curve"] = yield from learning_curve(settled.candidates[best], first_folds)
        return self._result(final, scheme, context.sample, cv=pooled, **extras)

    def _fold_fits(self, partition: Partition, contexts: list[Context]) -> Plan[list[_Choice]]:
        """For each fold, and last for all the rows: which candidate was chosen, and its fit."""
        if len(self.candidates) > 1:
            return (yield from together([self._chosen_within(context) for context in contexts]))
        only = self.candidates[0]
        if (
            learns(only.design, only.spec)
            or only.spec.estimator.folds(self._spec.seed, None)
            or self.splitter.time
            or contexts[0].sample.own_repeats
        ):
            plans = [only.fitted(context) for context in contexts]
        else:  # nothing is learned, so a fold's training moments are the sum of the other folds'
            main_pass = MainPass.of(only.design, only.spec, self.context)
            sums = yield from main_pass.by_part(partition, len(contexts) - 1)
            plans = list(map(self._from_sums, [*all_but_each(sums), reduce(add, sums)], contexts))
            plans = list(map(naming_rows, plans, contexts))
        return [_Choice(0, model, set()) for model in (yield from together(plans))]

    def _from_sums(self, gathered: Gathered, context: Context) -> Plan[Fitted]:
        spec = self._spec.only_scored() if context.is_part else self._spec
        if spec.by:
            return (yield from groups_of_gathered(gathered, spec, context))
        return (yield from fit_gathered(gathered, spec, context))[0]

    def _chosen_within(self, context: Context) -> Plan[_Choice]:
        """Choose a formula on a quarter of these rows, held out in the same manner; then fit it on all."""
        inner = yield from self._partition([0.75, 0.25], Stream.INNER_SPLIT, context)
        train, validation = (self._rows_in(context.sample, inner, [part]) for part in range(2))
        models = yield from together([each.fitted(context.as_trial(train)) for each in self.candidates])
        tallies = yield from together([scored(validation, model._predictor()) for model in models])
        best = best_of([score_of(tally) for tally in tallies], self._spec.estimator.likelihood.metric)
        return _Choice(best, (yield from self.candidates[best].fitted(context)), separated_in(tallies))

    def leaving_one_out(self) -> Plan[Evaluation]:
        """Plain least squares takes the PRESS residuals, which saves a refit for each row. Others refit."""
        first, sample = self.candidates[0], self.context.sample
        scheme = "Scored by leaving out one row at a time."
        needs_refits = learns(first.design, first.spec) or self.curve
        if first.spec.estimator.is_plain and len(self.candidates) == 1 and not needs_refits:
            model = yield from (yield from first.settled(sample)).fitted(self.context)
            predictor = self._predictor(model)
            without_own_row = partial(left_out, predictor, sample)
            tally = yield partial(score_batch, predictor, sample, left_out=without_own_row)
            return self._result(model, scheme, sample, cv=score_of(tally))
        count, rows = (yield partial(_row_numbers, sample)) or (0, [])
        rows = sorted(set(rows))
        count = len(rows) if sample.duplicates else count
        if count < 2:
            raise DataError("Leaving one row out needs at least two.")
        check_folds(count)
        labels = [str(row + 1) for row in rows]
        result = yield from self._cross_validated(
            partial(_own_fold, sample, rows), labels, scheme, singly=True
        )
        return replace(result, folds=None)


def _row_numbers(sample: Sample, batch: Batch) -> tuple[int, list[int]]:
    """Their count too, since past the limit the numbers are of no use and are cut short."""
    rows = np.unique(sample.tickets(sample.chosen(batch)[0]))
    return len(rows), rows[: limits.REFITS + 1].tolist()


def _but_one(sample: Sample, folds: Partition, fold: int, batch: Any, counts: Floats) -> Floats:
    return np.where(folds(batch) == fold, singly_dealt(sample.duplicates, batch, counts), counts)


def _own_fold(sample: Sample, rows: list[int], batch: Batch) -> Any:
    tickets = sample.tickets(batch)
    return np.where(np.isin(tickets, rows), np.searchsorted(rows, tickets), -1)

"""Several models from one pass: one for each group, or one for each response."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from itertools import islice
from typing import Any, Self

import polars as pl

from ordinate.design.crossing import crossed_label
from ordinate.design.rows.row_filter import RowFilter
from ordinate.errors import OptionError
from ordinate.fitted.fit import Fit
from ordinate.fitted.likelihoods.family import Family
from ordinate.forks import fork_safe
from ordinate.keywords import in_callers_terms
from ordinate.model.base import BaseModel
from ordinate.model.frames import stacked
from ordinate.model.model import Model
from ordinate.model.record import Record, Several
from ordinate.model.text.blocks import Block, Bullets, Heading, Medium, TextTable, frame_table, shortened
from ordinate.model.text.references import differing_references
from ordinate.model.text.summary import first_coefficients
from ordinate.model.text.target_summary import (
    group_driver_blocks,
    held_out_blocks,
    target_heading,
    target_notes,
)
from ordinate.prediction.predictor import Predictor
from ordinate.prediction.stack import StackedFits
from ordinate.text import counted, listed, number

_MOST_ROWS, _MOST_GROUPS = 60, 20


class Models(BaseModel, Mapping[str, Model]):
    """A mapping from each group's label, each response or each quantile to its `Model`.

    A crossed label is its parts between colons, and `models["north", 2020]` finds `"north:2020"`.
    A table about all the models is led by `group`, `response` or `quantile`.

    >>> import ordinate as od
    >>> data = {"shop": list("aaabbb"), "x": [1.0, 2, 3] * 2, "y": [1.0, 2, 3, 2, 4, 6]}
    >>> models = od.fit(data, "y ~ x", by="shop")
    >>> list(models), round(models["b"].estimates["x"], 9)
    (['a', 'b'], 2.0)
    """

    def __init__(
        self,
        labels: Sequence[str],
        build: Callable[[str], Model],
        by: str | None,
        notes: tuple[str, ...],
        table: pl.DataFrame | None = None,
        stack: StackedFits | None = None,
    ) -> None:
        """Made by `fit` and `load`. Each model is built when it is first asked for."""
        self._models: dict[str, Model | None] = dict.fromkeys(labels)
        self._build, self._by, self._notes, self._table = build, by, notes, table
        if stack:
            self._stack = stack

    @classmethod
    def _of(cls, models: Mapping[str, Model], by: str | None, notes: tuple[str, ...]) -> Self:
        return cls(list(models), partial(dict.__getitem__, dict(models)), by, notes)

    def __getitem__(self, key: object) -> Model:
        label = _label_of(key)
        model = self._models[label] = self._models[label] or self._build(label)
        return model

    def __contains__(self, key: object) -> bool:
        return _label_of(key) in self._models

    def __iter__(self) -> Iterator[str]:
        return iter(self._models)

    def __len__(self) -> int:
        return len(self._models)

    @property
    def by(self) -> str | None:
        """The grouping, such as `shop` or `shop:year(day)`, or None for several responses."""
        return self._by

    @property
    def notes(self) -> tuple[str, ...]:
        """What concerns the whole fit. Each model has its own notes too."""
        return tuple(in_callers_terms(str(note)) for note in self._notes)

    @property
    def converged(self) -> bool:
        """Whether every model did."""
        return self._table is not None or all(model.converged for model in self.values())

    @property
    def _key(self) -> str:
        return "group" if self._by else "response"

    def _named(self, label: str) -> str:
        """One model, in a heading."""
        return f"{self._by} = {label}" if self._by else label

    @property
    def coefficients(self) -> pl.DataFrame:
        """All coefficients in one table, led by `group` or `response`."""
        if self._table is not None:
            return self._table.clone()
        return self._joined(model.coefficients for model in self.values())

    @property
    def noise(self) -> pl.DataFrame:
        """The same for log σ, of the models whose noise varies."""
        varying = {label: model for label, model in self.items() if model._fit.noise} or self
        return stacked(self._key, {label: model.noise for label, model in varying.items()})

    @property
    def statistics(self) -> pl.DataFrame:
        """One row for each model: `n`, `rank`, `df_resid`, `sigma`, `r_squared` and its own `note`."""
        return self._statistics()

    @fork_safe
    def _statistics(self) -> pl.DataFrame:
        rows, shared = [], self.notes
        for label, m in self.items():
            note = " ".join(note for note in m.notes if note not in shared)
            rows.append((label, m.n, m.rank, float(m.df_resid), m.sigma, m.r_squared, note or None))
        figures = {"n": int, "rank": int, "df_resid": float, "sigma": float, "r_squared": float}
        schema = {self._key: str, **figures, "note": str}
        return pl.DataFrame(rows, schema=schema, orient="row").fill_nan(None)

    def _fitted(self) -> dict[str, tuple[Fit, Record]]:
        return {label: (model._fit, model._record) for label, model in self.items()}

    @property
    def _where(self) -> RowFilter | None:
        return next(iter(self.values()))._record.where

    def _joined(self, tables: Iterable[pl.DataFrame]) -> pl.DataFrame:
        return stacked(self._key, dict(zip(self, tables)))

    def _several(self) -> Several:
        return self._by, self._notes

    def _predictors(self) -> dict[str, Predictor]:
        if not self._by:
            return {label: model._predictor() for label, model in self.items()}
        fits = _Fits(self)
        return {"": Predictor(next(iter(fits.values())).design, fits, self._by, stack=self._stack)}

    @cached_property
    def _stack(self) -> StackedFits | None:
        return StackedFits.of(_Fits(self))

    def to_dict(self) -> dict[str, Any]:
        """Strict JSON data: `by`, `notes`, and `models`, each led by its `group` or `response`."""
        models = [{self._key: label, **model.to_dict()} for label, model in self.items()]
        return {"by": self._by, "notes": list(self.notes), "converged": self.converged, "models": models}

    @property
    def _description(self) -> str:
        each = f"{counted(len(self), 'level')} of {self._by}" if self._by else counted(len(self), "response")
        quantile = next(iter(self.values()))._fit.likelihood.quantile
        return f"One model{f' of the {quantile} quantile' if quantile else ''} for each of {each}."

    def _blocks(self, medium: Medium) -> list[Block]:
        first = next(iter(self.values()))
        if medium == "terminal" and not self._by:
            return [block for model in self.values() for block in model._blocks(medium)]
        tables = held_out_blocks(first._fit.design, first._record)
        if medium == "appendix":
            tables = []
        elif first._record.drivers is not None:
            shown = {label: self[label] for label in islice(self, _MOST_GROUPS)}
            fitted = {label: (model._fit, model._record, model.n) for label, model in shown.items()}
            tables += group_driver_blocks(self._by or "Response", fitted, len(self))
            if first._fit.design.target:
                return [target_heading(first._fit, self._description), *tables, target_notes(self._notes)]
        tables += self._first_groups(self._by) if self._by and medium == "terminal" else self._full_tables()
        return [Heading([first.formula], self._description), *tables, Bullets("Notes", self._notes)]

    def _first_groups(self, by: str) -> list[Block]:
        table, rows, last = self.coefficients, [], None
        for label, term, estimate, error, *_ in table.head(_MOST_ROWS).iter_rows():
            shown = "aliased" if estimate is None else number(estimate, 5)
            cells = [shortened(term, 24), shown, number(error)]
            if label == last:
                rows.append(["", *cells, "", ""])
            else:
                rows.append([label, *cells, f"{self[label].n:,}", _explained(self[label])])
            last = label
        has_link = next(iter(self.values()))._fit.likelihood.link_name
        header = [by, "Term", "Estimate", "Std. error", "Rows", "Explained" if has_link else "R²"]
        shown_groups = table.head(_MOST_ROWS)[self._key].unique(maintain_order=True).to_list()
        return [*first_coefficients(TextTable("", header, rows), len(table)), self._references(shown_groups)]

    def _references(self, labels: Sequence[str]) -> TextTable:
        """The commonest reference is named once, and the others with their groups."""
        rows = []
        for name, levels in differing_references([self[label]._fit.layout for label in labels]).items():
            groups: dict[str, list[str]] = {}
            for label, level in zip(labels, levels):
                groups.setdefault(level, []).append(label)
            usual, *others = sorted(groups, key=lambda level: -len(groups[level]))
            exceptions = (f"{level} for {listed(groups[level], _MOST_ROWS)}" for level in others)
            rows.append(["Reference", f"{name} = {usual}, but {'; '.join(exceptions)}."])
        return TextTable("Reference levels that differ", (), rows)

    @fork_safe
    def _full_tables(self) -> list[Block]:
        statistics = self.statistics
        return [
            frame_table("The models", statistics.drop("note")),
            frame_table("Coefficients", self.coefficients.rename({"statistic": "t"})),
            self._references(list(self)),
            frame_table("Notes on single models", statistics.select(pl.nth(0), "note").drop_nulls()),
        ]


def _label_of(key: object) -> str:
    """So that models[2020] finds the level "2020", and models["a", 2020] the crossed level "a:2020"."""
    if isinstance(key, tuple):
        return crossed_label(map(str, key)) if len(key) != 1 else str(key[0])
    return str(key)


def _explained(model: Model) -> str:
    """R², or the share of the null's deviance."""
    if isinstance(family := model._fit.likelihood, Family) and family.null_deviance:
        return f"{1 - family.deviance / family.null_deviance:.1%}"
    return number(model.r_squared, 3)


class _Fits(Mapping[str, Fit]):
    """The fit of each model, which is not built until it is asked for."""

    def __init__(self, models: Models) -> None:
        self._models = models

    def __getitem__(self, label: str) -> Fit:
        return self._models[label]._fit

    def __contains__(self, label: object) -> bool:
        return label in self._models

    def __iter__(self) -> Iterator[str]:
        return iter(self._models)

    def __len__(self) -> int:
        return len(self._models)


def single(model: Model | Models, purpose: str) -> Model:
    if isinstance(model, Models):
        raise OptionError(
            f"{purpose} takes one model, and this holds {len(model)}. Pick one with --only LABEL."
        )
    if not isinstance(model, Model):
        raise OptionError(
            f"{purpose} takes a fitted model, not a {type(model).__name__}. For a saved one, call load first."
        )
    return model

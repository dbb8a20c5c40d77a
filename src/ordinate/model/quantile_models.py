"""The models of several quantiles of one response."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Self

import polars as pl

from ordinate.forks import fork_safe
from ordinate.model.model import Model
from ordinate.model.models import Models
from ordinate.model.text.blocks import Block, Bullets, Heading, Medium, TextTable
from ordinate.model.text.summary import coefficient_cells, description, first_coefficients
from ordinate.model.text.terminal import narrowed
from ordinate.text import counted, listed, number

_MOST_ROWS = 120


class QuantileModels(Models):
    """`Models` whose labels are their quantiles, from low to high."""

    @classmethod
    def _of_each(cls, models: list[Model]) -> Self:
        shared = tuple(note for note in models[0]._notes if all(note in own._notes for own in models))
        return cls._of({str(model._fit.likelihood.quantile): model for model in models}, None, shared)

    @staticmethod
    def _are_keys_of(models: Mapping[str, Model]) -> bool:
        return all(label == str(model._fit.likelihood.quantile or "") for label, model in models.items())

    @property
    def _key(self) -> str:
        return "quantile"

    def _named(self, label: str) -> str:
        return f"Quantile {label}"

    @property
    def _description(self) -> str:
        return f"One model for each of {counted(len(self), 'quantile')}."

    @fork_safe
    def _blocks(self, medium: Medium) -> list[Block]:
        first = next(iter(self.values()))
        terms = self._by_term()
        shown: list[Block] = [terms]
        if medium == "terminal":
            shown = first_coefficients(
                narrowed(replace(terms, rows=terms.rows[:_MOST_ROWS]), 4), len(terms.rows)
            )
        fits = [
            [label, f"{model.details['share_below']:.1%}", number(model.details["pinball_loss"])]
            for label, model in self.items()
        ]
        references = [f"{factor.label} = {level}" for factor, level in first._fit.layout.references.items()]
        facts = {"Reference": "; ".join(references), "Std. errors": first._fit.error_kind}
        return [
            Heading([first.formula], description(first._fit, first._record)),
            *shown,
            TextTable("The models", ["Quantile", "Share below", "Pinball loss"], fits),
            TextTable("The fit", (), [(title, text) for title, text in facts.items() if text]),
            Bullets("Notes", [*self._notes, *self._own_notes()]),
        ]

    def _by_term(self) -> TextTable:
        """Each coefficient's quantiles stand together, since that is how they are compared."""
        first = next(iter(self.values()))
        table = self.coefficients.sort(pl.int_range(pl.len()) % len(first.coefficients), maintain_order=True)
        (term, *header), cells = coefficient_cells(first._fit, table)
        rows = [
            ["" if place % len(self) else name, label, *figures]
            for place, (label, (name, *figures)) in enumerate(zip(table[self._key], cells))
        ]
        return TextTable("Coefficients", [term, "Quantile", *header], rows, name_columns=2)

    def _own_notes(self) -> list[str]:
        labels: dict[str, list[str]] = {}
        for label, model in self.items():
            for note in model.notes:
                labels.setdefault(note, []).append(label)
        return [f"At {listed(own, 8)}: {note}" for note, own in labels.items() if note not in self._notes]

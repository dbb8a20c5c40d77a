"""A target in place of a formula: the formula that it stands for."""

from typing import Any

from ordinate.design.design import Design
from ordinate.errors import OptionError
from ordinate.formula.nodes import CONSTANTS, written
from ordinate.tables.sources.reader import folded
from ordinate.text import as_typed, quoted


def check_one_of(formula: Any, target: str | None) -> None:
    if formula is not None and target is not None:
        raise OptionError(
            f"Give a formula or {as_typed('--target', 'target')}, not both. "
            "A target is predicted from all the other columns."
        )
    if formula is None and target is None:
        example = as_typed("--target price", "target='price'")
        raise OptionError(
            f"Name the column to predict, as in {example}, or give a formula such as 'price ~ area + town'."
        )
    if target is not None and not target.strip():
        raise OptionError(f"{as_typed('--target', 'target')} is empty. Name the column to predict.")


def formula_for(target: str, like: Design | None = None) -> str:
    """With a model to be like, that model has settled the spelling."""
    if like is None:
        return f"{spelled(target)} ~ ."
    if like.target is None or folded(like.target) != folded(target):
        fitted = f"the target {quoted(like.target)}" if like.target else f"the formula {like.formula.text!r}"
        raise OptionError(f"{as_typed('--like', 'like')} is a model of {fitted}. Give the same here.")
    return like.formula.text


def spelled(column: str) -> str:
    return f"`{column}`" if column in CONSTANTS else written(column)

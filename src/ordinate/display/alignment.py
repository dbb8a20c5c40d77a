"""Lines up several models, for a table or a picture that has them side by side."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from ordinate.errors import OptionError
from ordinate.formula.terms import Term, term_label
from ordinate.model.model import Model
from ordinate.model.models import Models
from ordinate.text import quoted


def headed(given: Any) -> dict[str, Any]:
    """Each item by its heading. A list's are numbered, and `Models` among them give one for each label."""
    if isinstance(given, list | tuple):
        given = {f"({place})": item for place, item in enumerate(given, 1)}
    if not isinstance(given, Mapping):
        return {"": given}
    if not given:
        raise OptionError("Give at least one model.")
    found = {}
    for name, item in given.items():
        each = (
            {f"{name} {label}": own for label, own in item.items()}
            if isinstance(item, Models)
            else {name: item}
        )
        for heading, own in each.items():
            if (heading := str(heading).strip()) in found:
                raise OptionError(f"Two models would be headed {quoted(heading)}. Give each its own name.")
            found[heading] = own
    return found


def _reordered(name: str, term: Term, like: Term) -> str:
    """A coefficient's name, with its factors in the order that they have in `like`."""
    own, wanted = ([*dict.fromkeys(factor.label for factor in each)] for each in (term, like))
    if own == wanted:
        return name
    parts = re.fullmatch(":".join(rf"({re.escape(label)}(?:\[.*\])?)" for label in own), name, re.DOTALL)
    return ":".join(parts[own.index(label) + 1] for label in wanted) if parts else name


def shared_names(models: Sequence[Model]) -> list[list[tuple[str, str]]]:
    """The name and the term of each model's coefficients. The first to have `a:b` spells `b:a`."""
    firsts: dict[tuple[str, ...], Term] = {}
    each = []
    for model in models:
        layout = model._fit.layout
        terms = [*layout.design.formula.terms, ()]  # the intercept's term is -1
        likes = [firsts.setdefault(tuple(sorted(factor.label for factor in term)), term) for term in terms]
        each.append(
            [
                (_reordered(name, terms[term], likes[term]), term_label(likes[term]) or "Intercept")
                for name, term in zip(layout.names, layout.terms)
            ]
        )
    return each

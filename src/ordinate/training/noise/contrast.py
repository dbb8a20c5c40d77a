"""Says where predictions are less sure, from the widths of the training rows' intervals."""

from collections.abc import Iterator

import numpy as np

from ordinate.design.bases.smooth import HatSmooth
from ordinate.design.design import Design
from ordinate.design.expressions import Evaluator
from ordinate.design.functions.choices import Missing
from ordinate.fitted.predictive.noise import PREDICTION
from ordinate.formula.nodes import Name, Node, columns_in
from ordinate.formula.terms import Factor
from ordinate.kernels.pair import Floats, Ints
from ordinate.tables.batch import Batch
from ordinate.text import number, quoted

_LEAST_RATIO = 1.2
_BINS, _LEAST_SHARE = 5, 0.02
_Groups = tuple[str, Ints, list[str]]  # a subject, each row's group, and what the subject is in each group


def contrast_of(design: Design, batch: Batch, widths: Floats, counts: Floats) -> str:
    """Of the prediction and the noise's terms, the one whose fifths or levels differ most in their widths."""
    ratio, sentence = _LEAST_RATIO, ""
    for subject, groups, states in _groupings(design, batch, counts):
        sizes = np.bincount(groups, counts, len(states))
        large = np.flatnonzero(sizes >= min(_LEAST_SHARE, 0.5 / len(states)) * counts.sum())
        means = np.bincount(groups, counts * widths, len(states))[large] / sizes[large]
        if means.max() > ratio * means.min():
            wide, narrow = states[large[means.argmax()]], states[large[means.argmin()]]
            ratio = means.max() / means.min() if means.min() > 0 else np.inf
            times = f"about {number(ratio, 2)} times as wide as" if ratio < 100 else "far wider than"
            sentence = (
                f"Predictions are less sure where {subject} is {wide}: "
                f"intervals there are {times} where it is {narrow}."
            )
    if sentence:
        return sentence
    if design.formula.terms and np.quantile(widths, 0.9) > _LEAST_RATIO**2 * np.quantile(widths, 0.1):
        return "Some predictions are less sure than others, but no one column says which."
    return "Predictions are about equally sure everywhere, as far as the errors show."


def _groupings(design: Design, batch: Batch, counts: Floats) -> Iterator[_Groups]:
    evaluator = Evaluator(design, batch)
    yield "the prediction", *_fifths(batch.numbers(PREDICTION), counts, ("low", "middling", "high"))
    for factor in design.factors:
        if column := design.category(factor):
            levels = evaluator.levels(column)
            yield column, levels.codes, list(map(quoted, levels.labels))
        elif isinstance(call := factor.node, HatSmooth) and call.argument != Name(PREDICTION):
            yield _of_numbers(design, call.argument, evaluator.numbers(call.argument), counts)
        elif not isinstance(call, HatSmooth):  # a term that the user wrote
            for name in (Name(column) for column in columns_in(call) if design.kinds[column] != "text"):
                yield _of_numbers(design, name, evaluator.numbers(name), counts)


def _of_numbers(design: Design, node: Node, x: Floats, counts: Floats) -> _Groups:
    column = columns_in(node)[0]
    if isinstance(node, Missing):
        return column, x.astype(np.int64), ["known", "missing"]
    subject, kind = Factor(node, column).label, design.kinds[column] if isinstance(node, Name) else "number"
    if kind == "boolean":
        return subject, np.rint(x).astype(np.int64), ["false", "true"]
    if kind == "date":
        return subject, *_fifths(x, counts, ("early", "in between", "late"))
    values, groups = np.unique(x, return_inverse=True)
    if len(values) <= (_BINS if isinstance(node, Name) else 24):  # the hours of a day are each told apart
        return subject, groups, [number(value) for value in values]
    return subject, *_fifths(x, counts, ("low", "middling", "high"))


def _fifths(x: Floats, counts: Floats, words: tuple[str, str, str]) -> tuple[Ints, list[str]]:
    """Each row's fifth, and their names. Ties stay together, and the two ends always have some rows."""
    _, places = np.unique(x, return_inverse=True)
    shares = np.bincount(places, counts) / counts.sum()
    fifths = ((np.cumsum(shares) - shares / 2) * _BINS).astype(np.int64)
    fifths[fifths == fifths[-1]], fifths[fifths == fifths[0]] = _BINS - 1, 0
    return fifths[places], [words[0], f"fairly {words[0]}", words[1], f"fairly {words[2]}", words[2]]

"""Chooses the settings of an autoregression by backtests, one kind after another."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np

from ordinate.estimators.autoregression.backtests import Backtests
from ordinate.estimators.autoregression.equations import Settings
from ordinate.fitted.autoregression.panel import Form

_PRIORS = (300.0, 3.0, 1e-6)
_SHARING = (16.0, 4.0, 1.0, 0.25)
_PATTERNS = (1.0, 0.75)
_PRIOR_GAIN = 0.005  # less is noise
_SHARING_GAIN = 0.01  # the least that is worth so many more coefficients
_COLUMN_GAIN = 0.01  # the least that is worth having to give a column's future values


def search(
    tests: Backtests, columns: list[str], without: int | None = None, sharings: Sequence[float] = _SHARING
) -> Settings:
    """`columns` are tried in their order. The block `without` has no say."""
    loss, season, count = partial(tests.loss, without=without), tests.seasons.short, len(tests.values)
    memories = max(2 * season, 16), tests.width
    logs = (False, True) if (~(tests.values <= 0).any(axis=1)).mean() > 0.5 else (False,)
    start = min(tests.choices, key=lambda lags: abs(lags - max(3 * season, 8)))
    forms = [Form(season, memories[0], log) for log in logs]
    best = min((Settings(form, (start,)) for form in forms), key=loss)

    def improved(*others: Settings, by: float = 0.0) -> Settings:
        rival = min(others, key=loss, default=best)
        return rival if loss(rival) < (1 - by) * loss(best) else best

    forms += [Form(season, memories[0], proportional=True)] if count > 1 else []
    for column in columns:
        wider = (replace(best, form=form, columns=(*best.columns, column)) for form in forms)
        best = improved(*wider, by=_COLUMN_GAIN)
        forms = [best.form] if best.columns else forms
    has_cycles = (tests.whole.ages[:, -1] + 1 >= 3 * season).mean() >= 0.9  # fewer give a pattern of noise
    patterns = _PATTERNS if season > 1 and has_cycles else ()
    rivals = [replace(best, form=replace(best.form, pattern=each), lags=(4,)) for each in patterns]
    rival = min(rivals, key=loss, default=best)
    best = improved(*(replace(best, lags=(lags,)) for lags in tests.choices))
    best = improved(*(replace(rival, lags=(lags,)) for lags in tests.choices if lags <= 2 * season + 1))
    others = (replace(best.form, memory=memory, logged=log) for memory, log in product(memories, logs))
    best = improved(*(replace(best, form=form) for form in others))
    best = improved(*(replace(best, drifts=a, reverts=b) for a, b in product((False, True), repeat=2)))
    best = improved(*(replace(best, prior=prior) for prior in _PRIORS), by=_PRIOR_GAIN)
    losses = {lags: loss(replace(best, lags=(lags,))) for lags in tests.choices}
    bar = min(losses.values()) * (1.02 + 0.1 / np.sqrt(count))
    best = replace(best, lags=tuple(lags for lags, own in losses.items() if own <= bar))
    loosest = best
    for sharing in sharings if count > 1 else ():
        if loss(looser := replace(best, sharing=sharing)) > loss(loosest):
            break
        loosest = looser
    return improved(loosest, by=_SHARING_GAIN)

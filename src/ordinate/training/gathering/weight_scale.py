"""Brings a fit's sampling weights to a mean of one, once its main pass has summed them."""

from collections.abc import Sequence
from dataclasses import replace

from ordinate.training.gathering.main_pass import Gathered


def with_mean_weight_one(gathered: Gathered, folds: Sequence[Gathered]) -> tuple[Gathered, list[Gathered]]:
    """Of one group. The design keeps the scale, so that every later pass divides the weights by it too."""
    if not gathered.sampling_sums:
        return gathered, list(folds)
    count, total, squares = gathered.sampling_sums[""].tolist()
    design = replace(gathered.design, weighting=gathered.design.weighting.measured(count, total, squares))
    whole, *parts = (replace(each.weighed(count / total), design=design) for each in (gathered, *folds))
    return whole, parts

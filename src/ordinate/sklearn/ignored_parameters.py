"""The parameters that only steer scikit-learn's solvers.

Ours run to the optimum whatever these are. They are still checked, so that a slip does not pass unseen.
"""

from collections.abc import Callable, Mapping
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np

from ordinate.errors import OptionError
from ordinate.options import check_choice, check_count, check_number

Check = Callable[[str, Any], None]


def check_switch(name: str, value: Any) -> None:
    if not isinstance(value, bool | np.bool_):
        raise OptionError(f"{name} is {value!r}. Give True or False.")


def check_share(name: str, value: Any) -> None:
    check_number(name, value, 0)
    if value > 1:
        raise OptionError(f"{name} is {value!r}. Give a number from 0 to 1.")


def check_count_or_switch(name: str, value: Any) -> None:
    if not isinstance(value, np.bool_):
        check_count(name, value, 0)


def optional(check: Check) -> Check:
    return lambda name, value: None if value is None else check(name, value)


def _seed(name: str, value: Any) -> None:
    if isinstance(value, Integral):
        check_count(name, value, 0)
    elif not (value is None or value is np.random or isinstance(value, np.random.RandomState)):
        raise OptionError(f"{name} is {value!r}. Give a whole number, a RandomState or None.")


def _jobs(name: str, value: Any) -> None:
    if not isinstance(value, Integral) or value == 0:
        raise OptionError(f"{name} is {value!r}. Give a number of threads, or -1 for all.")


def _precompute(name: str, value: Any) -> None:
    is_switch = isinstance(value, bool | np.bool_) or (isinstance(value, str) and value == "auto")
    if not is_switch and np.ndim(value) != 2:
        raise OptionError(f"{name} is {value!r}. Give True, False, 'auto' or a Gram matrix.")


def _settings(name: str, value: Any) -> None:
    if not isinstance(value, Mapping):
        raise OptionError(f"{name} is {value!r}. Give a dict or None.")


CHECKS: Mapping[str, Check] = {
    **dict.fromkeys(("fit_intercept", "positive", "copy_X", "warm_start", "early_stopping"), check_switch),
    "tol": optional(partial(check_number, low=0)),
    "max_iter": optional(partial(check_count, least=0)),
    "random_state": _seed,
    "n_jobs": optional(_jobs),
    "verbose": check_count_or_switch,
    "precompute": _precompute,
    "selection": partial(check_choice, choices=("cyclic", "random")),
    "gcv_mode": partial(check_choice, choices=("auto", "svd", "eigen", None)),
    "solver_options": optional(_settings),
    "n_iter_no_change": partial(check_count, least=1),
    "validation_fraction": partial(check_number, low=0, high=1, strict=True),
    "power_t": partial(check_number, low=0),
}


def check_parameters(parameters: Mapping[str, Any]) -> None:
    for name, value in parameters.items():
        if name in CHECKS:
            CHECKS[name](name, value)

"""What several test files share: the data's whereabouts, the command, and exact arithmetic."""

import contextlib
import io
import json
import os
import sys
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

ROOT = Path(__file__).parent.parent
AMES = ROOT / "examples" / "ames.csv"
SHARED = ROOT.parent / "shared" / "data"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the reference data is not beside the checkout")


def lacking(what):
    """Skip the test, except in CI, which installs everything."""
    (pytest.fail if os.environ.get("ORDINATE_REQUIRE_SERVICES") else pytest.skip)(what)


@dataclass
class Run:
    code: int
    out: str
    err: str

    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out, parse_constant=pytest.fail)


def run(*args, stdin=None):
    """Run the command in this process."""
    from ordinate.cli.main import main

    given = stdin.encode() if isinstance(stdin, str) else stdin or b""
    out, err, code = io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True), io.StringIO(), 0
    with (
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
        mock.patch.object(sys, "stdin", io.TextIOWrapper(io.BytesIO(given))),
    ):
        try:
            main([str(arg) for arg in args])
        except SystemExit as stop:
            code = stop.code or 0
    return Run(code, out.buffer.getvalue().decode(), err.getvalue())


def fractions(array):
    return np.vectorize(Fraction, otypes=[object])(np.asarray(array, dtype=object))


def exact_fit(x, y, weights=None):
    """Least squares in rational arithmetic. Returns the coefficients and their variances, as fractions."""
    x, y = fractions(x), fractions(y)
    w = fractions(np.ones(len(y)) if weights is None else weights)
    size = x.shape[1]
    work = np.column_stack([(x.T * w) @ x, (x.T * w) @ y, fractions(np.eye(size))])
    for j in range(size):
        work[j] /= work[j, j]
        for i in set(range(size)) - {j}:
            work[i] -= work[i, j] * work[j]
    theta = work[:, size]
    return theta, np.diagonal(work[:, size + 1 :]) * (w @ (y - x @ theta) ** 2 / (len(y) - size))


def close(expected, rel):
    """`pytest.approx` for a list or a dict in which None must be None."""
    if isinstance(expected, dict):
        return {key: close(value, rel) for key, value in expected.items()}
    if isinstance(expected, list):
        return [close(value, rel) for value in expected]
    return None if expected is None else pytest.approx(expected, rel=rel, abs=1e-300)


def estimates(model):
    return np.array(list(model.estimates.values()))


def errors(model):
    return np.array(list(model.std_errors.values()))

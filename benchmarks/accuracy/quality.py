"""Accuracy on NIST's problems, beside the peers."""

import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
from common import HERE
from sklearn.linear_model import LinearRegression

import ordinate as od

REFERENCE = Path(os.environ.get("ORDINATE_REFERENCE_DATA", HERE.parent.parent / "shared" / "data"))


def nist():
    from statsmodels.regression.linear_model import OLS

    if not (REFERENCE / "nist").is_dir():
        print("\nNIST: skipped. Set ORDINATE_REFERENCE_DATA to a folder that holds nist/.")
        return
    print("\nCorrect digits of the worst coefficient")
    print(f"  {'':10}{'Ordinate':>10}{'statsmodels':>13}{'scikit-learn':>14}")
    for name, spec in json.loads((REFERENCE / "nist" / "certified.json").read_text()).items():
        path = REFERENCE / "nist" / f"{name}.csv"
        certified = np.array(spec["coefficients"], dtype=float)
        table = pd.read_csv(path, float_precision="round_trip")
        first = 0 if spec["intercept"] else 1
        y, x = table["y"].to_numpy(float), table.drop(columns="y").to_numpy(float)
        x = x ** np.arange(1, spec.get("degree", 1) + 1)
        peer = LinearRegression(fit_intercept=spec["intercept"], tol=0).fit(x, y)
        found = (
            list(od.fit(path, spec["formula"]).estimates.values()),
            OLS(y, np.column_stack([np.ones(len(y)), x])[:, first:]).fit(method="qr").params,
            [peer.intercept_, *peer.coef_][first:],
        )
        digits = [np.clip(-np.log10(np.abs(theta / certified - 1).max() + 1e-300), 0, 15) for theta in found]
        print("  {:10}{:10.1f}{:13.1f}{:14.1f}".format(name, *digits))

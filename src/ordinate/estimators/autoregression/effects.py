"""The effects of other columns, by Cochrane and Orcutt's regression with autoregressive errors."""

from dataclasses import replace

import numpy as np

from ordinate.estimators.autoregression.equations import LagEquations, Settings
from ordinate.fitted.autoregression.features import Feature, effects_of
from ordinate.fitted.autoregression.history import LEADING
from ordinate.fitted.autoregression.panel import Panel
from ordinate.forecasting.histories import Histories
from ordinate.kernels.pair import Floats

_MOST_LEVELS, _MOST_COLUMNS, _MOST_CELLS = 32, 8, 1 << 23
_ROUNDS = 3


class OtherColumns:
    def __init__(self, histories: Histories, columns: dict[str, bool]) -> None:
        """`columns` says of each whether it is text. Only one that varies within a series can count."""
        self.histories, self.features = histories, list[Feature]()
        for column, is_text in columns.items():
            codes, labels = histories.levels(column) if is_text else (np.zeros(1, np.int64), (None,))
            levels = [labels[code] for code in np.unique(codes) if labels[code] != ""][is_text:]
            if len(levels) < _MOST_LEVELS:
                self.features += filter(self._varies, (Feature(column, level) for level in levels))

    def _varies(self, feature: Feature) -> bool:
        values = feature.values(self.histories)
        sizes = np.ones(1) if feature.level else np.abs(self.histories.numbers(feature.column))
        return bool(np.abs(values).max() > 1e-12 * sizes.max(initial=0, where=np.isfinite(sizes)))

    def ranked(self, settings: Settings) -> list[str]:
        """By forward selection, as far as BIC goes. Backtests have the last word."""
        products, n = self._products(settings, self.features, {}, self.histories.depth)
        places: dict[str, list[int]] = {}
        for place, feature in enumerate(self.features, start=1):
            places.setdefault(feature.column, []).append(place)

        def bic(columns: list[str]) -> float:
            used = [place for column in columns for place in places[column]]
            rest = products[0, 0] - _solved(products, used) @ products[used, 0]
            return float(
                n * np.log(max(rest, 1e-12 * products[0, 0])) + len(used) * np.log(n) + 3 * len(columns)
            )

        chosen: list[str] = []
        while products[0, 0] > 0 and len(chosen) < _MOST_COLUMNS:
            wider = (
                [*chosen, column] for column in places if column not in chosen and 3 * len(places[column]) < n
            )
            if (best := min([chosen, *wider], key=bic)) is chosen:
                break
            chosen = best
        return chosen

    def slopes(self, settings: Settings, stop: int) -> dict[Feature, float]:
        """From the periods before `stop`."""
        features = [feature for feature in self.features if feature.column in settings.columns]
        slopes: dict[Feature, float] = {}
        for _ in range(_ROUNDS if features else 0):
            products, _ = self._products(settings, features, slopes, stop)
            slopes = dict(zip(features, _solved(products, list(range(1, len(products)))).tolist()))
        return slopes

    def _products(
        self, settings: Settings, features: list[Feature], slopes: dict[Feature, float], stop: int
    ) -> tuple[Floats, int]:
        """Of the response and the features, filtered by the autoregression of what these slopes leave."""
        from scipy.signal import fftconvolve

        form, lags = replace(settings.form, pattern=0.0), settings.form.season + 2
        panel = Panel(form, self.histories.values, effects_of(slopes, self.histories), bool(slopes))
        equations = LagEquations.of(panel.history, np.array([0, lags]), 0, stop)
        theta = equations.solved(Settings(form, (lags,), reverts=True)).shared[-1]
        rows, origins = panel.history.usable_origins(0, stop)
        kept = np.flatnonzero(
            panel.history.ages[rows, origins]
            >= min(lags, np.median(panel.history.ages[rows, origins]) if len(rows) else 0)
        )
        kept = kept[:: 1 + len(kept) * len(features) // _MOST_CELLS]
        rows, origins = rows[kept], origins[kept]
        divisors = panel.history.divisors(rows, origins)

        def filtered(values: Floats) -> Floats:
            history = replace(panel.history, values=np.where(np.isnan(panel.history.values), np.nan, values))
            rest = fftconvolve(history.changes, np.r_[1, -theta[LEADING:]][None], axes=1)[rows, origins + 1]
            found: Floats = (rest - theta[1] * (history.filled - history.means)[rows, origins]) / divisors
            return np.asarray(found - found.sum() / max(len(found), 1))

        each = (panel.multipliers * feature.values(self.histories) for feature in features)
        block = np.array([filtered(panel.transformed), *map(filtered, each)])
        return block @ block.T, len(rows)


def _solved(products: Floats, used: list[int]) -> Floats:
    """The regression of the first column on these, with the least norm where they depend on each other."""
    sizes = np.sqrt(products[used, used])
    sizes[sizes == 0] = 1
    scaled = products[np.ix_(used, used)] / np.outer(sizes, sizes)
    return np.asarray(np.linalg.lstsq(scaled, products[used, 0] / sizes, rcond=1e-10)[0] / sizes)

"""Opens a saved model."""

from typing import Any

from ordinate.arguments import checked
from ordinate.files import PathLike
from ordinate.model.file.reader import read
from ordinate.model.model import Model
from ordinate.model.models import Models
from ordinate.model.quantile_models import QuantileModels
from ordinate.model.series_model import SeriesModel


@checked
def load(path: PathLike) -> Any:
    """Open a saved `Model`, `Models` or `SeriesModel`. Its predictions are the same to the last bit.

    >>> import os, tempfile, ordinate as od
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     od.fit({"y": [1.0, 3, 4], "x": [0.0, 1, 2]}, "y ~ x").save(os.path.join(folder, "m.json"))
    ...     od.load(os.path.join(folder, "m.json")).formula
    'y ~ x'
    """
    found = read(path)
    if len(found) == 4:
        return SeriesModel(*found)
    fits, several = found
    models = {label: Model(*parts) for label, parts in fits.items()}
    if not several:
        return next(iter(models.values()))
    is_by_quantile = not several[0] and QuantileModels._are_keys_of(models)
    return (QuantileModels if is_by_quantile else Models)._of(models, *several)

"""Opens a saved model."""

from typing import Any

from ordinate.arguments import checked
from ordinate.files import PathLike
from ordinate.model.file.reader import read
from ordinate.model.model import Model
from ordinate.model.models import Models


@checked
def load(path: PathLike) -> Any:
    """Open a saved `Model` or `Models`. Its predictions are the same to the last bit.

    >>> import os, tempfile, ordinate as od
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     od.fit({"y": [1.0, 3, 4], "x": [0.0, 1, 2]}, "y ~ x").save(os.path.join(folder, "m.json"))
    ...     od.load(os.path.join(folder, "m.json")).formula
    'y ~ x'
    """
    fits, family = read(path)
    models = {label: Model(*parts) for label, parts in fits.items()}
    return Models._of(models, *family) if family else next(iter(models.values()))

"""The error that a fit of a target measured on rows that it held out."""

from dataclasses import asdict, dataclass

from ordinate.text import counted


@dataclass(frozen=True)
class HeldOut:
    """In the target's own units. The baseline always guesses the training mean."""

    rmse: float
    mae: float
    baseline_rmse: float
    baseline_mae: float
    rows: float
    training_rows: float

    @property
    def details(self) -> dict[str, float]:
        return {f"held_out_{name}": value for name, value in asdict(self).items()}

    def basis(self, by: str | None) -> str:
        """Which rows these are."""
        pooled = f", pooled over every {by}" if by else ""
        trial = f"a trial fit on {counted(self.training_rows, 'other')}"
        return f"{counted(self.rows, 'row')} held out of {trial}{pooled}"

"""The categories whose levels get no columns, so that there may be millions of them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Grouping:
    """A category after the bar, whose levels are absorbed: each has an effect that is free."""

    columns: tuple[str, ...]  # those that are crossed; mostly just one

    @property
    def name(self) -> str:
        return ":".join(self.columns)

    @property
    def label(self) -> str:
        """What heads it among the terms."""
        return self.name


@dataclass(frozen=True)
class PooledGrouping(Grouping):
    """A (1 | g), whose levels share a prior and stand beside an intercept."""

    @property
    def label(self) -> str:
        return pooled_label(self.name)


def pooled_label(name: str) -> str:
    return f"(1 | {name})"

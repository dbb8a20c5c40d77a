"""Labels that are written as numbers. Each is its value, unless one source has twins such as 1.1 and 1.10."""

from dataclasses import dataclass, field
from typing import Self

import polars as pl

_NUMERAL = r"^[+-]?(?:\d+|\d*\.\d+|\d+[eE]\d+)$"  # 1E2 may name a well, but only a program writes 1e+02


@dataclass(frozen=True)
class Padding:
    """How a category's numbers are written. No two cells that fit one padding are equal as numbers.

    The exception is `1` beside `1.0`, which is what programs make of one code.
    """

    width: int = 1  # to which zeros fill the whole part
    decimals: int = 0  # to which zeros fill a fraction
    is_mixed: bool = False  # no one padding fits, so among twins every padded cell is a name
    lone: tuple[str, ...] = field(default=(), compare=False)  # names with no twin, which a typed number finds

    @classmethod
    def of(cls, cells: pl.Series) -> Self:
        """Of distinct cells, whose decimal mark is a point."""
        if cls().fits(cells).all():
            return cls()
        padded = (cells.str.extract(part) for part in (r"^[+-]?(0\d+)", r"\.(\d*[1-9]0+)$"))
        width, decimals = (max(part.drop_nulls().str.len_bytes(), default=0) for part in padded)
        if (padding := cls(max(width, 1), decimals)).fits(cells).all():
            return padding
        lone = cls(is_mixed=True).are_names(cells) & cells.cast(pl.Float64, strict=False).is_unique()
        return cls(is_mixed=True, lone=tuple(cells.filter(lone).sort()))

    @classmethod
    def has_twins(cls, cells: pl.Series) -> bool:
        """Whether only zeros tell two of these distinct cells apart."""
        is_repeated = cells.cast(pl.Float64, strict=False).is_duplicated()
        return (padding := cls.of(cells)).is_mixed and bool((padding.are_names(cells) & is_repeated).any())

    def fits(self, cells: pl.Series) -> pl.Series:
        whole = rf"\d{{{self.width}}}|[1-9]\d{{{self.width},}}" if self.width > 1 else r"0?|[1-9]\d*"
        fraction = rf"\d{{{self.decimals}}}" if self.decimals else r"\d*[1-9]"
        fits = cells.str.contains(rf"^[+-]?(?:{whole})(?:\.(?:{fraction}|0{'' if self.is_mixed else '+'}))?$")
        return fits if fits.all() else fits | ~cells.str.contains(_NUMERAL)

    def are_names(self, cells: pl.Series) -> pl.Series:
        """The cells that are levels as they are spelled. One that has lost its zeros is still its value."""
        odd = ~self.fits(cells)
        return odd & ~Padding(is_mixed=self.is_mixed).fits(cells) if odd.any() else odd

    def is_name(self, label: str) -> bool:
        return bool(self.are_names(pl.Series([label]))[0])

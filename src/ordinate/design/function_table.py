"""The functions that a formula may spell, in the order that an error lists them. SQL has the same keys."""

from ordinate.design.bases.bumps import AnySmooth
from ordinate.design.bases.polynomial import Polynomial
from ordinate.design.bases.splines import BSpline, NaturalSpline
from ordinate.design.functions.calendar import CALENDAR, DatePart
from ordinate.design.functions.choices import Extreme, IfElse, Missing, Not
from ordinate.design.functions.cut import Cut
from ordinate.design.functions.elementwise import ELEMENTWISE, AsIs, Elementwise, Log, Negative, Offset
from ordinate.design.functions.scale import Center, Scale
from ordinate.formula.functions import AsCategory, Functions, Relevel

FUNCTIONS: Functions = {
    **dict.fromkeys(ELEMENTWISE, Elementwise),
    "log": Log,
    "I": AsIs,
    "-": Negative,
    "!": Not,
    "scale": Scale,
    "center": Center,
    "offset": Offset,
    "missing": Missing,
    **dict.fromkeys(CALENDAR, DatePart),
    "C": AsCategory,
    "relevel": Relevel,
    "cut": Cut,
    "poly": Polynomial,
    "bs": BSpline,
    "ns": NaturalSpline,
    "smooth": AnySmooth,
    "ifelse": IfElse,
    "pmin": Extreme,
    "pmax": Extreme,
}

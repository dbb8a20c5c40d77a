"""What to do instead of a function that formulas lack. A near spelling would be another function."""

from collections.abc import Sequence

from ordinate.text import listed, suggestion

_INSTEAD = {
    "lag lead diff shift L d cumsum rank": (
        "A term sees one row at a time, so add that column to the table before fitting."
    ),
    "s lo loess pspline": "For a smooth curve, write smooth(x).",
    "te ti t2": "For a surface, cross two splines, as in ns(x, df=3) * ns(z, df=3).",
    "rcs cr": "For a natural cubic spline, write ns(x, df=4).",
    "min max": "Within each row, use pmin(x, z) or pmax(x, z). For a whole column's, write the number.",
    "mean sd": "Use center(x) or scale(x), or write the number.",
    "is.na": "Write missing(x).",
    "ln": "The natural logarithm is log(x).",
    "logit qlogis": "Write log(p / (1 - p)).",
    "ordered as.ordered as.character": "For a category, write C(x).",
    "as.numeric as.integer": "Numbers, booleans and dates count as numbers already, so leave it out.",
    "wday dayofweek day_of_week weekdays dow": "Write weekday(d), which is 1 on Monday and 7 on Sunday.",
    "yday day_of_year doy": "Write dayofyear(d).",
    "quarter": "Write cut(month(d), c(0, 3, 6, 9, 12)).",
    "interaction": "Write a:b.",
    "sign sinh cosh tan tanh asin acos atan acosh atanh expm1 floor ceiling round sum cumprod": (
        "Add that column to the table before fitting."
    ),
}


def instead_of(function: str, known: Sequence[str]) -> str:
    for names, advice in _INSTEAD.items():
        if function in names.split():
            return advice
    return suggestion(function, known) or f"The functions are {listed(known, 40)}."

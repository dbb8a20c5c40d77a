"""Says how much of a prediction rests on a term of many columns, which no curve or pair can show."""

from ordinate.design.bases.bumps import Joint
from ordinate.fitted.fit import Fit
from ordinate.formula.terms import term_label


def joint_notes(fit: Fit) -> list[str]:
    """Its share is its importance over the sum of every term's."""
    if not (fit.design.is_searched and fit.design.joints and (sizes := fit.term_sizes)):
        return []
    total = sizes.importance.sum() + sum(sizes.level_importance)
    return [
        f"The fit lets {len(call.arguments)} columns act together in {term_label(term)}. By the sizes of "
        f"the terms, that one carries about {size / (total or 1):.0%} of the prediction."
        for term, size in zip(fit.design.formula.terms, sizes.importance)
        if isinstance(call := term[0].node, Joint)
    ]

"""What the summary says in place of R² and σ, for a fit that does not minimise squared error."""

from ordinate.inference.fit import Fit
from ordinate.options import Huber
from ordinate.text import number


def loss_facts(fit: Fit) -> dict[str, str]:
    details = fit.solution.details
    assert isinstance(fit.loss, Huber)
    found = {
        "Loss": f"Huber's, which is absolute beyond {fit.loss.threshold:g} scales",
        "Scale": f"{number(details['scale'])}, from the median absolute residual",
    }
    if fit.error_kind:
        found["Std. errors"] = "Huber's, for noise of even spread"
    return found

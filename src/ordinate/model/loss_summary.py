"""What the summary says in place of R² and σ, for a fit that does not minimise squared error."""

from ordinate.inference.fit import Fit
from ordinate.options import Huber, Quantile
from ordinate.text import number


def loss_facts(fit: Fit) -> dict[str, str]:
    details = fit.solution.details
    if isinstance(fit.loss, Quantile):
        return {
            "Quantile": f"{fit.loss.q:g}, with {details['share_below']:.1%} of the rows below the fit",
            "Pinball loss": number(details["pinball_loss"]),
        }
    assert isinstance(fit.loss, Huber)
    how = "estimated with the coefficients" if "alpha" in details else "from the median absolute residual"
    found = {
        "Loss": f"Huber's, which is absolute beyond {fit.loss.threshold:g} scales",
        "Scale": f"{number(details['scale'])}, {how}",
    }
    if fit.error_kind:
        found["Std. errors"] = "Huber's, for noise of even spread"
    return found

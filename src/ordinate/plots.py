"""Pictures of models and evaluations. Each draws on the axes `ax`, or on new ones, and returns them.

Those that show rows take a model and its training data. To read the data once for several pictures,
give them `model.diagnose(data)` instead.
"""

from ordinate.display.plots.adjusted_means import means
from ordinate.display.plots.descent import descent_animation, loss, loss_contours
from ordinate.display.plots.drivers import explain, importance
from ordinate.display.plots.effects.pictures import effect, fitted_curve
from ordinate.display.plots.estimates import coefficient_by_group, coefficients
from ordinate.display.plots.event_study import event_study
from ordinate.display.plots.forecasts import error_by_step, forecast
from ordinate.display.plots.over_time import coefficient_over_time
from ordinate.display.plots.quantiles import coefficient_by_quantile
from ordinate.display.plots.residuals import actual_vs_predicted, leverage, qq, residuals, scale_location
from ordinate.display.plots.tuning import learning_curve, penalty_path, validation_curve

__all__ = [
    "actual_vs_predicted",
    "coefficient_by_group",
    "coefficient_by_quantile",
    "coefficient_over_time",
    "coefficients",
    "descent_animation",
    "effect",
    "error_by_step",
    "event_study",
    "explain",
    "fitted_curve",
    "forecast",
    "importance",
    "learning_curve",
    "leverage",
    "loss",
    "loss_contours",
    "means",
    "penalty_path",
    "qq",
    "residuals",
    "scale_location",
    "validation_curve",
]

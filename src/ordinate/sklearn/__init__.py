"""scikit-learn estimators over Ordinate's solvers. Each keeps the fitted Ordinate model in `model_`.

>>> from ordinate.sklearn import LinearRegression
>>> LinearRegression().fit([[0.0], [1], [2]], [1.0, 3, 5]).coef_
array([2.])
"""

from ordinate.sklearn.bayesian import BayesianRidge
from ordinate.sklearn.exact import ElasticNet, Lasso, LinearRegression, Ridge
from ordinate.sklearn.families import GammaRegressor, PoissonRegressor
from ordinate.sklearn.folded import ElasticNetCV, LassoCV
from ordinate.sklearn.formula import FormulaRegressor
from ordinate.sklearn.robust import HuberRegressor, QuantileRegressor
from ordinate.sklearn.stochastic import SGDRegressor
from ordinate.sklearn.tuned import RidgeCV

__all__ = [
    "BayesianRidge",
    "ElasticNet",
    "ElasticNetCV",
    "FormulaRegressor",
    "GammaRegressor",
    "HuberRegressor",
    "Lasso",
    "LassoCV",
    "LinearRegression",
    "PoissonRegressor",
    "QuantileRegressor",
    "Ridge",
    "RidgeCV",
    "SGDRegressor",
]

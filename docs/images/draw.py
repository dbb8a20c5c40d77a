"""Draws best.png, importance.png, explain.png and event-study.png. Run it from the root of the repository."""

from matplotlib.figure import Figure

import ordinate as od
from ordinate import plots

DATA, PICTURE = "examples/ames.csv", "docs/images/best.png"

checked = od.fit(DATA, "log(Sale_Price) ~ log(Gr_Liv_Area) + Year_Built + Overall_Cond").diagnose(DATA)
lasso = od.fit(
    DATA, "log(Sale_Price) ~ . - Neighborhood - Bldg_Type - Overall_Cond", penalty=od.Lasso("auto")
)
descent = od.fit(DATA, "Sale_Price ~ Gr_Liv_Area + Year_Built", solver=od.GradientDescent(learning_rate=1.42))

figure = Figure(figsize=(10, 7), layout="constrained")
axes = figure.subplots(2, 2).ravel()
plots.fitted_curve(od.fit(DATA, "log(Sale_Price) ~ ns(Gr_Liv_Area, 4)"), DATA, ax=axes[0])
plots.effect(checked, term="Overall_Cond", ax=axes[1])
plots.penalty_path(lasso, ax=axes[2])
plots.loss_contours(descent, ax=axes[3])
figure.savefig(PICTURE, dpi=100)

model = od.fit(
    DATA, "log(Sale_Price) ~ log(Gr_Liv_Area) + Year_Built + Neighborhood + Overall_Cond + Garage_Cars"
)
study = od.fit(
    "examples/castle.csv", "log(homicide) ~ C(since, ref=-1) | state + year", cluster="state", se="HC2"
)
for name, draw in {
    "event-study": lambda ax: plots.event_study(study, ax=ax),
    "importance": lambda ax: plots.importance(model, ax=ax),
    "explain": lambda ax: plots.explain(model, DATA, row=5, ax=ax),
}.items():
    figure = Figure(figsize=(6.4, 2.8), layout="constrained")
    draw(figure.add_subplot())
    figure.savefig(f"docs/images/{name}.png", dpi=100)

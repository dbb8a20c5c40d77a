"""Draws the pictures of the docs, all but speed.png. Run it from the root of the repository.

The picture of the report needs Chromium.
"""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import polars as pl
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
deciles = od.Quantile([k / 10 for k in range(1, 10)])
quantiles = od.fit(DATA, "Sale_Price ~ Gr_Liv_Area + Year_Built", loss=deciles)
formula = "log(Sale_Price) ~ Central_Air + Garage_Cars + Bldg_Type"
within = od.fit(DATA, f"{formula} | Neighborhood", cluster="Neighborhood")
aired = od.fit(DATA, "log(Sale_Price) ~ Bldg_Type + Central_Air + log(Gr_Liv_Area) + Year_Built")
for name, draw in {
    "quantiles": lambda ax: plots.coefficient_by_quantile(quantiles, ax=ax),
    "models": lambda ax: plots.coefficients({"Plain": od.fit(DATA, formula), "Within": within}, ax=ax),
    "event-study": lambda ax: plots.event_study(study, ax=ax),
    "means": lambda ax: plots.means(aired, DATA, term="Bldg_Type", by="Central_Air", ax=ax),
    "importance": lambda ax: plots.importance(model, ax=ax),
    "explain": lambda ax: plots.explain(model, DATA, row=5, ax=ax),
}.items():
    figure = Figure(figsize=(6.4, 2.8), layout="constrained")
    draw(figure.add_subplot())
    figure.savefig(f"docs/images/{name}.png", dpi=100)

curve = "log(Sale_Price) ~ poly(Gr_Liv_Area, 3) + Year_Built + Neighborhood"
line = od.fit(DATA, "Sale_Price ~ Gr_Liv_Area")
features = pl.col("Gr_Liv_Area", "Bedroom_AbvGr")
scaled = pl.read_csv(DATA).select("Sale_Price", (features - features.mean()) / features.std(ddof=0))
scaled.columns = ["price", "area", "bedrooms"]
textbook = od.GradientDescent(learning_rate=0.0003, precondition=False)
batch = od.fit(scaled, "price ~ area + bedrooms", solver=textbook)
for name, ax in {
    "line": plots.fitted_curve(line, DATA),
    "residuals": plots.residuals(line, DATA),
    "area": plots.effect(od.fit(DATA, curve), DATA, term="Gr_Liv_Area"),
    "descent": plots.loss_contours(batch),
}.items():
    ax.figure.savefig(f"docs/images/{name}.png")

chances = od.fit(DATA, "Central_Air ~ Year_Built + log(Gr_Liv_Area)", family="binomial").diagnose(DATA)
figure = Figure(figsize=(12, 3.6), layout="constrained")
for ax, draw in zip(figure.subplots(1, 3), (plots.effect, plots.actual_vs_predicted, plots.residuals)):
    draw(chances, ax=ax)
figure.savefig("docs/images/chances.png", dpi=85)

AIRLINE = "examples/airline.csv"
backtest = od.evaluate(AIRLINE, target="passengers", time="month", horizon=12)
figure = Figure(figsize=(12, 3.6), layout="constrained")
left, middle, right = figure.subplots(1, 3)
plots.forecast(backtest.model, AIRLINE, 24, ax=left)
plots.forecast(backtest, ax=middle)
plots.error_by_step(backtest, ax=right)
figure.savefig("docs/images/forecast.png", dpi=85)

with tempfile.TemporaryDirectory() as folder:
    page = Path(folder, "report.html")
    od.report(od.fit(DATA, target="Sale_Price"), page, DATA)
    command = [
        shutil.which("chromium"),
        "--headless",
        "--disable-gpu",
        "--no-first-run",
        "--disable-sync",
        "--disable-background-networking",
        "--disable-component-update",
        *(["--no-sandbox"] if os.geteuid() == 0 else []),
        f"--user-data-dir={folder}",
        "--hide-scrollbars",
        "--window-size=1060,1075",
        "--screenshot=docs/images/report.png",
        page.as_uri(),
    ]
    subprocess.run(command, check=True, capture_output=True)

"""What does not go together is refused before any pass, in the words that the user typed."""

import pytest
from helpers import run
from panels import panel

import ordinate as od
from ordinate.scan.scanner import Scanner


@pytest.fixture(autouse=True)
def no_passes(monkeypatch):
    monkeypatch.setattr(Scanner, "each", lambda *_: pytest.fail("a pass was started"))


@pytest.mark.parametrize(
    ("formula", "flags", "words"),
    [
        ("y ~ smooth(a)", "--lasso auto --se HC1", "--se HC1 does not go with --lasso."),
        ("y ~ a", "--auto --bayes --cluster firm", "--cluster does not go with --bayes."),
        ("y ~ smooth(a)", "--positive --lags 2", "--lags does not go with --positive."),
        ("y ~ a", "--solver gd --min-norm", "--solver does not go with --min-norm."),
        ("y ~ a", "--solver sgd --bound a=0:", "--solver does not go with --bound."),
        ("y ~ a | shop", "--solver sgd", "(| shop) does not go with --solver sgd."),
        ("y ~ a", "--solver sgd --by region", "--by does not go with --solver sgd."),
        (
            "y ~ smooth(a)",
            "--se HAC --frequency-weights count",
            "--se HAC does not go with --frequency-weights.",
        ),
        ("y ~ a", "--se HC1 --lags 2", "--lags does not go with --se HC1."),
        ("y ~ a", "--cluster firm --lags 2", "--cluster does not go with --lags."),
    ],
)
@pytest.mark.parametrize("command", ["fit", "evaluate"])
def test_the_command_names_its_flags(command, formula, flags, words):
    result = run(command, "-", formula, *flags.split(), stdin=panel().write_csv())
    assert result.code == 2 and words in result.err


def test_python_names_its_keywords():
    with pytest.raises(od.OptionError, match=r"se='HC1' does not go with penalty=Lasso\(\)"):
        od.fit(panel(), "y ~ a", se="HC1", penalty=od.Lasso())
    with pytest.raises(od.OptionError, match="by= does not go with several responses"):
        od.fit(panel(), "y, b ~ a", by="region")


def test_a_refusal_names_the_target_and_not_what_it_implies():
    with pytest.raises(od.OptionError, match=r"does not go with target=\. .* Give a formula"):
        od.fit(panel(), target="y", loss=od.Quantile(0.7))

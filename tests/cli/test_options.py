"""Flags that are repeated, and patterns in place of model files."""

import numpy as np
import polars as pl
import pytest
from helpers import run
from typer.main import get_command

import ordinate as od
from ordinate.cli.main import application

X = np.arange(24.0)
DATA = pl.DataFrame({"x": X, "z": np.cos(X), "y": np.sin(9 * X), "g": list("abc") * 8})
LISTS = "--na --where --ridge --lasso --bound --cluster --keep --drop --label --wald --estimate --at --term"
LISTS += " --contrasts --rising --falling --quantile --star-levels --statistics --series"
CHOICES = {
    "--family": "poisson",
    "--last-row": "drop",
    "--missing": "drop",
    "--solver": "gd",
    "--schedule": "decay",
    "--se": "classical",
    "--adjust": "holm",
}
CHOICES |= {"--interval": "prediction", "--anova": "II", "--kind": "qq", "--format": "csv", "--sql": "duckdb"}
COMMANDS = get_command(application()).commands


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    DATA.write_csv("rows.csv")
    od.fit(DATA, "y ~ x + z + g").save("m.json")


def _words(option):
    """A flag with a value that it takes."""
    return [option.opts[0], *([] if option.is_flag else [CHOICES.get(option.opts[0], "1")])]


@pytest.mark.parametrize("name", COMMANDS)
@pytest.mark.usefixtures("with_flags")
def test_every_flag_is_a_list_or_is_refused_when_repeated(name):
    command = COMMANDS[name]
    options = [each for each in command.params if each.param_type_name == "option"]
    arguments = ["a" for each in command.params if each.param_type_name == "argument"]
    assert options
    for option in options:
        needed = [word for each in options if each.required and each is not option for word in _words(each)]
        words = [*arguments, *needed, *_words(option), *_words(option)]
        is_by = option.name == "by" and name in ("means", "slopes", "score", "plot", "fit", "evaluate")
        is_list = option.opts[0] in LISTS.split() and (name, option.name) != ("plot", "series")
        if is_list or is_by or (name, option.name) == ("table", "row"):
            assert list(command.make_context(name, words).params[option.name]) == ["1", "1"]
        else:
            with pytest.raises(od.OptionError, match=f"{option.opts[0]}.* is given 2 times"):
                command.make_context(name, words)


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("predict m.json rows.csv -o a.csv --output=b.csv", "--output or -o is given 2 times"),
        ("fit rows.csv y~x --bound x=0: --bound x=:5", "--bound sets 'x' twice"),
        ("fit rows.csv y~x --positive --bound *=:5", "--bound sets '*' twice"),
        ("fit rows.csv y~x --ridge auto --ridge 1", "--ridge is 'auto,1'"),
        ("fit rows.csv y~x --where x>3)|(x<2 --where z>0", "The filter cannot be read"),
        ("table m.json --label x=A --label x=B", "--label sets 'x' twice"),
    ],
)
def test_a_repeat_that_cannot_add_up_is_refused(words, said):
    done = run(*words.split())
    assert done.code == 2 and said in done.err and not done.out


def test_a_value_that_looks_like_a_flag_is_no_repeat():
    assert run("fit", "rows.csv", "y ~ x", "--na", "--json", "--json").json()["n"] == 24


def test_two_filters_both_hold():
    done = run("fit", "rows.csv", "y ~ x", "--where", "x > 17 | x < 6", "--where", "g != 'a'", "--json")
    assert done.json()["n"] == 8
    assert run("fit", "rows.csv", "y ~ x", "--where", "x > 3", "--json").json()["where"] == "x > 3"


@pytest.mark.parametrize(
    ("start", "flag", "first", "second"),
    [
        ("show m.json", "--estimate", "x + z", "x / z"),
        ("show m.json", "--wald", "x = 0", "z = 0"),
        ("show m.json", "--wald", "g", "z"),
        ("fit rows.csv y~x+z", "--ridge", "100", "0.1,1"),
        ("fit rows.csv y~x+z", "--lasso", "100", "0.1"),
    ],
)
def test_lists_add_up(start, flag, first, second):
    def answer(*words):
        return run(*start.split(), *words, "--json").json()

    assert answer(flag, first, flag, second) == answer(flag, f"{first}, {second}") != answer(flag, second)


def test_patterns_stand_for_model_files():
    for name, rows in {"part2": DATA[12:], "part1": DATA[:12], "part[1]": DATA[:5]}.items():
        od.fit(rows, "y ~ x").save(f"{name}.json")
    od.fit(DATA, "y ~ x").save("l.json")
    assert run("merge", "part?.json", "--save", "all.json", "--json").json()["n"] == 24
    assert run("table", "part?.json").out == run("table", "part1.json", "part2.json").out != ""
    assert run("compare", "?.json", "--json").json() == run("compare", "l.json", "m.json", "--json").json()
    assert run("merge", "part[1].json", "part2.json", "--save", "all.json", "--json").json()["n"] == 17
    assert "No file matches none*.json" in run("merge", "none*.json", "--save", "all.json").err
    assert "is also an input" in run("merge", "part?.json", "--save", "part2.json").err

"""Messages name keywords in Python, and flags in the command."""

import io
import re

import numpy as np
import polars as pl
import pytest
from helpers import run

import ordinate as od
from ordinate.keywords import in_callers_terms
from ordinate.pool import in_order
from ordinate.text import as_typed

pytestmark = pytest.mark.filterwarnings("ignore::ordinate.OrdinateWarning")


@pytest.mark.parametrize(
    ("flags", "keywords"),
    [
        ("use --se HAC, or --cluster for groups.", "use se='HAC', or cluster= for groups."),
        ("Use --folds 10.", "Use folds=10."),
        ("(with --se HC1)", "(with se='HC1')"),
        ("--ridge auto or --bayes", "penalty=Ridge() or penalty=Bayes()"),
        ("--noise 'x + C(g)' to allow for it", "noise='x + C(g)' to allow for it"),
        ("--noise site to allow for it", "noise='site' to allow for it"),
        ("pass --na -99.5.", "pass Source(data, na=['-99.5'])."),
        ("""pass --na "don't know" if so""", """pass Source(data, na=["don't know"]) if so"""),
        ("Name them with --na if so", "Name them with Source(data, na=…) if so"),
        ("pass --date-format %d/%m/%Y.", "pass Source(data, date_format='%d/%m/%Y')."),
        ("--decimal . or --decimal ,", "Source(data, decimal='.') or Source(data, decimal=',')"),
        ("'--auto' is not a number, nor a--b", "'--auto' is not a number, nor a--b"),
        ("'see --auto' or \"it's --se\": use --auto", "'see --auto' or \"it's --se\": use auto=True"),
        ("The fit's rows need --auto, as the user's do", "The fit's rows need auto=True, as the user's do"),
        ("--na 'a' 'b", "Source(data, na=['a']) 'b"),
    ],
)
def test_flags_become_keywords(flags, keywords):
    assert in_callers_terms(flags) == keywords


def test_an_error_speaks_to_its_caller_and_the_advice_works(tmp_path):
    text = "y,x\n" + "".join(f"{i * i},{i}\n" for i in range(30)) + "3,big\n"
    with pytest.raises(od.DataError, match=re.escape("pass Source(data, na=['big'])")):
        od.fit(io.BytesIO(text.encode()), "y ~ x")
    assert od.fit(od.Source(io.BytesIO(text.encode()), na=["big"]), "y ~ x").n_dropped == 1
    (tmp_path / "a.csv").write_text(text)
    assert "--na 'big'" in " ".join(run("fit", tmp_path / "a.csv", "y ~ x").err.split())


def test_a_saved_note_and_a_finding_speak_to_whoever_reads_them(tmp_path):
    x = np.linspace(1, 9, 300)
    data = pl.DataFrame({"x": np.append(x, [-999] * 3), "y": np.append(x * np.cos(40 * x), [0, 1, 2])})
    model = od.fit(data, "y ~ x")
    model.save(tmp_path / "m.json")
    findings = od.fit(data[:300], "y ~ x").diagnose(data[:300]).findings
    assert "noise='x'" in " ".join(findings) and "na=['-999']" in " ".join(model.notes)
    assert "--" not in " ".join([*findings, *model.notes, str(model), model._repr_html_()]).replace(
        "<!--", ""
    )
    assert "--na -999" in " ".join(run("show", tmp_path / "m.json").out.split())


@pytest.mark.usefixtures("with_flags")
def test_threads_know_that_they_serve_the_command():
    assert set(in_order(lambda _: as_typed("flag", "keyword"), iter(range(4)), 2)) == {"flag"}


def test_the_help_opens_with_the_options_that_most_people_need():
    flags = re.findall(r"^\W*(--[a-z-]+)", run("fit", "--help").out.partition("Options")[2], re.MULTILINE)
    assert {"--target", "--save", "--report", "--family"} <= set(flags[:10])

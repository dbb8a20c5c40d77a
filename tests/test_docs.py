"""Runs the examples in the README and the docs: Python blocks, and `ordinate` lines in shell blocks."""

import re
import shlex
import shutil

import pytest
from helpers import AMES, ROOT, run

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.filterwarnings("ignore::ordinate.OrdinateWarning")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_and_links_lead_somewhere(page, tmp_path, monkeypatch):
    (tmp_path / "examples").mkdir()
    shutil.copy(AMES, tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    text, namespace = page.read_text(), {}
    for language, code in re.findall(r"^```(\w*)\n(.*?)^```", text, re.MULTILINE | re.DOTALL):
        if language == "python":
            exec(compile(code, str(page), "exec"), namespace)  # noqa: S102
        for line in code.replace("\\\n", " ").splitlines() if language == "sh" else ():
            if line.startswith("ordinate "):
                result = run(*shlex.split(line, comments=True)[1:])
                assert result.code == 0, f"{line}\n{result.err}"
    for target in re.findall(r"\]\((?!https?:|#)([^)#\s]+\.\w+)[^)]*\)", text):
        assert (page.parent / target).exists(), target


def test_the_readme_shows_what_the_command_prints():
    command = re.search(r"^ordinate (fit .*?)( --save.*)?$", (ROOT / "README.md").read_text(), re.MULTILINE)[
        1
    ]
    printed = run(*shlex.split(command.replace("examples/ames.csv", shlex.quote(str(AMES))))).out
    assert printed[printed.index("\nTerm") :] in (ROOT / "README.md").read_text()

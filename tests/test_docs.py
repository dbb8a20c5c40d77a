"""Runs the examples in the README and the docs: Python blocks, and `ordinate` lines in shell blocks.

A block marked `output` must be what the example before it prints. A line of `...` stands for any lines.
"""

import contextlib
import io
import re
import shlex
import shutil
from decimal import Decimal

import pytest
from helpers import ROOT, run

PAGES = [
    ROOT / "README.md",
    ROOT / "CONTRIBUTING.md",
    ROOT / "CHANGELOG.md",
    *sorted((ROOT / "docs").glob("*.md")),
]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
NUMBER = re.compile(r"(-?\d+(?:,\d{3})*(?:\.\d+)?(?:e[-+]?\d+)?)")


def printed_by(language, code, page, namespace):
    """Run one block, and return its standard output."""
    with contextlib.redirect_stdout(io.StringIO()) as out:
        if language == "python":
            exec(compile(code, str(page), "exec"), namespace)  # noqa: S102
        for line in code.replace("\\\n", " ").splitlines() if language == "sh" else ():
            if line.startswith("ordinate "):
                piped = ""
                for command in re.split(r" \| (?=ordinate )", line):
                    result = run(*shlex.split(command, comments=True)[1:], stdin=piped)
                    assert result.code == 0, f"{line}\n{result.err}"
                    piped = result.out
                out.write(piped)
    return out.getvalue()


def same_number(shown, printed):
    """Rounding may move the last decimal by one, or the last few of a number printed in full."""
    a, b = Decimal(shown.replace(",", "")), Decimal(printed.replace(",", ""))
    last_place = Decimal(1).scaleb(a.as_tuple().exponent) if "." in shown else 0
    return abs(a - b) <= max(last_place, abs(a) / 10**9)


def same_line(shown, printed):
    """Spacing and the lengths of rules follow the widths of the numbers, so they do not count."""
    a, b = (NUMBER.split(re.sub(r"([ ─═])\1+", r"\1", line.strip())) for line in (shown, printed))
    return a[::2] == b[::2] and all(map(same_number, a[1::2], b[1::2]))


def same_lines(shown, printed):
    if not shown:
        return not printed
    if shown[0] == "...":
        return any(same_lines(shown[1:], printed[skip:]) for skip in range(len(printed) + 1))
    return bool(printed) and same_line(shown[0], printed[0]) and same_lines(shown[1:], printed[1:])


def headings_of(page):
    """As a link spells them."""
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]


@pytest.mark.filterwarnings("ignore::ordinate.OrdinateWarning")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_print_what_is_shown(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    monkeypatch.setenv("COLUMNS", "80")
    namespace, printed = {}, ""
    for language, code in BLOCK.findall(page.read_text()):
        if language == "output":
            assert same_lines(code.splitlines(), printed.rstrip().splitlines()), (
                f"Shown:\n{code}\nPrinted:\n{printed}"
            )
        else:
            printed = printed_by(language, code, page, namespace)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    def leads_somewhere(name, heading):
        target = page.parent / name if name else page
        return target.exists() and (not heading or heading in headings_of(target))

    links = re.findall(r"\]\((?=#|[^):#\s]+\.\w+[)#])([^)#]*)#?([^)]*)\)", page.read_text())
    assert [link for link in links if not leads_somewhere(*link)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_shell_examples_keep_backticks_in_single_quotes(page):
    """Anywhere else a shell would run the name as a command, which `shlex` does not show."""
    for language, code in BLOCK.findall(page.read_text()):
        if language == "sh":
            without_single_quotes = re.sub(r"""("[^"]*")|'[^'\n]*'|#.*""", r"\1", code)
            assert "`" not in without_single_quotes, code


@pytest.mark.parametrize(
    ("shown", "printed", "same"),
    [
        ("x  0.1235", "x 0.1234", True),
        ("x 0.1236", "x 0.1234", False),
        ("x -0.12", "x 0.12", False),
        ("x 0.12", "z 0.12", False),
        ("2,930 rows", "2,931 rows", False),
        ("p 1.1e-44", "p 1.1e-43", False),
        ("12.228126219626402", "12.228126219626511", True),
        ("a\n...\nd", "a\nb\nc\nd", True),
        ("a\n...\nd", "a\nb\nc", False),
        ("a", "a\nb", False),
    ],
)
def test_only_rounding_and_marked_gaps_are_forgiven(shown, printed, same):
    assert same_lines(shown.splitlines(), printed.splitlines()) == same


@pytest.mark.parametrize(
    "page", [ROOT / "CONTRIBUTING.md", ROOT / "docs" / "architecture.md"], ids=lambda p: p.name
)
def test_the_files_that_a_page_names_exist(page):
    named = re.findall(r"`([\w/]+(?:\.py|/))`", page.read_text())
    source = ROOT / "src" / "ordinate"
    assert named and [name for name in named if not ((ROOT / name).exists() or any(source.rglob(name)))] == []

"""The notation for levels. The expansions of random effects are those of lme4's `findbars`."""

import pytest

import ordinate as od
from ordinate.design.function_table import FUNCTIONS
from ordinate.formula import expansion
from ordinate.formula.parser import parse_formula


def formula(text):
    return expansion.expand(parse_formula(text), FUNCTIONS, lambda used: [])


@pytest.mark.parametrize(
    ("written", "expanded"),
    [
        ("(x | g)", "(1 + x | g)"),
        ("(1 + x + log(z) | g)", "(1 + x + log(z) | g)"),
        ("(x * z | g)", "(1 + x + z + x:z | g)"),
        ("(x - 1 | g)", "(0 + x | g)"),
        ("(x + z || g)", "(1 | g) + (0 + x | g) + (0 + z | g)"),
        ("(0 + x || g)", "(0 + x | g)"),
        ("(x | a/b/c)", "(1 + x | a) + (1 + x | a:b) + (1 + x | a:b:c)"),
        ("(1 | s) + (1|d) + (0 + `x y`|d)", "(1 | s) + (1 | d) + (0 + `x y` | d)"),
        ("(x | g) + (z | h) - (z | h)", "(1 + x | g)"),
    ],
)
def test_random_effects_expand_as_in_lme4(written, expanded):
    assert " + ".join(each.source for each in formula(f"y ~ x + {written}").pooled) == expanded


@pytest.mark.parametrize(
    ("written", "expanded"),
    [
        ("state[year]", ["state[year]"]),
        ("state + firm + state[year, z] + state[z]", ["state[year, z]", "firm"]),
        ("a^b[x]", ["a:b[x]"]),
        ("(a:b)[I(x^2)]", ["a:b[I(x^2)]"]),
    ],
)
def test_absorbed_slopes_expand_as_in_fixest(written, expanded):
    assert [each.source for each in formula(f"y ~ x | {written}").absorbed] == expanded


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ("x + (1 | g) + (x | g)", r"both have a random intercept for g\. Write it once: \(0 \+ x \| g\)"),
        ("(x | g) + (0 + x | g)", "both have a random slope of x for g"),
        ("(0 | g)", "Nothing varies here"),
        ("(y | g)", "The response cannot also be a term"),
        ("x | g[y]", "The response cannot also be a term"),
        ("(. | g)", "in place of the dot"),
        ("(offset(x) | g)", "no slope that could vary"),
        ("(x | a + b)", r"For crossed groups, write \(1 \| a\) \+ \(1 \| b\)"),
        ("(x > 1 | z > 1)", r"For a logical or, write I\(a \| b\)"),
        ("I(x || z)", "write a single bar"),
        ("x || g", "Random effects go in brackets"),
        ("x:(1 | g)", r"For a slope that varies by level, write \(x \| g\)"),
        ("state[year]", "go after the bar"),
        ("x | state[]", "Name the slopes"),
        ("x | state[[year]]", r"C\(state\):year before the bar"),
        ("x | a[z]:b", "Only columns"),
    ],
)
def test_a_misuse_says_what_to_write(written, message):
    with pytest.raises(od.FormulaError, match=message):
        formula(f"y ~ {written}")

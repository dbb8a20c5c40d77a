"""Whatever the formula or the model file, only our own errors come out.

Each test counts the cases that got all the way through, since one that is refused tests little.
"""

import json
from collections import Counter
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from panels import panel
from samples import TABLE

import ordinate as od
from ordinate.model.file.writer import canonical, checksum

pytestmark = pytest.mark.filterwarnings("ignore::ordinate.OrdinateWarning")

ATOMS = [
    "area",
    "rate",
    "town",
    "pool",
    "sold",
    "price",
    "`area`",
    ".",
    "0",
    "1",
    "2",
    "1e308",
    "'Ames'",
    "TRUE",
]
SIGNS = ["+", "-", "*", ":", "^", "/", "==", "<", "&", "|", ",", ", df=", ", knots=", ", ref=", ", bounds="]
CALLS = [
    "",
    "-",
    "!",
    "I",
    "C",
    "c",
    "log",
    "exp",
    "scale",
    "poly",
    "bs",
    "ns",
    "smooth",
    "offset",
    "missing",
]
expressions = st.recursive(
    st.sampled_from(ATOMS),
    lambda inner: (
        st.tuples(inner, st.sampled_from(SIGNS), inner).map("".join)
        | st.builds("{}({})".format, st.sampled_from(CALLS), inner)
    ),
    max_leaves=5,
)
formulas = st.one_of(
    st.builds("price ~ {}".format, expressions),
    st.builds("{} ~ {}".format, expressions, expressions),
    st.lists(st.sampled_from([*ATOMS, *SIGNS, *CALLS, *"()[]~ `'"]), max_size=8).map(
        lambda words: "price ~ " + "".join(words)
    ),
    st.text(max_size=12),
)


numbers = st.recursive(
    st.sampled_from(["area", "rate", "pool", "sold"]),
    lambda inner: (
        st.builds("{}({})".format, st.sampled_from(["log", "exp", "sqrt", "scale", "missing"]), inner)
        | st.builds("I({} {} {})".format, inner, st.sampled_from("+-*/^<"), inner | st.sampled_from("012"))
    ),
    max_leaves=3,
)
factors = (
    numbers
    | st.just("town")
    | st.builds(
        str.format,
        st.sampled_from(["C({})", "poly({}, 2)", "bs({}, df=4)", "ns({}, df=2)", "smooth({})"]),
        numbers,
    )
)
terms = st.recursive(
    factors,
    lambda inner: st.builds("({} {} {})".format, inner, st.sampled_from("+-*:/"), inner),
    max_leaves=3,
)
well_formed = st.builds(
    "{} ~ {}{}".format,
    st.sampled_from(["price", "log(price)", "price, rate"]),
    terms,
    st.sampled_from(
        ["", " - 1", " + offset(rate)", " | town", " | town + pool", " + (1 | town)", " | rate ~ sold"]
    ),
)


@pytest.mark.parametrize(
    ("strategy", "cases", "least_fitted"),
    [(formulas, 500, 15), (well_formed, 200, 80)],
    ids=["any", "well formed"],
)
def test_any_formula(strategy, cases, least_fitted):
    outcomes = Counter()

    @settings(max_examples=cases)
    @given(strategy)
    def attempt(formula):
        try:
            model = od.fit(TABLE, formula)
        except od.OrdinateError:
            outcomes["refused"] += 1
            return
        assert str(model)
        assert len(model.predict(TABLE)) == len(TABLE)
        outcomes["fitted"] += 1

    attempt()
    assert outcomes["fitted"] >= least_fitted


DATA = panel(90, shops=5)
MODELS = {
    "bases": ("log(y) ~ poly(a, 2) + ns(c, df=2) + region", {"weights": "w", "se": "HC1"}),
    "ridge": ("y ~ scale(a) + I(c > 3)", {"penalty": od.Ridge(1.0)}),
    "absorbed": ("y ~ a + I(2*a) | shop", {}),
    "groups": ("y ~ a", {"by": "region"}),
    "panel": ("y ~ a + b | shop + fold", {"cluster": "firm"}),
    "few clusters": ("y ~ a", {"cluster": "shop", "se": "HC2", "where": "c > 1"}),
    "huber": ("y ~ a | shop", {"loss": od.Huber()}),
    "quantile": ("y ~ a + region", {"loss": od.Quantile(0.7), "conformal": True}),
    "instruments": ("y ~ b | a ~ shop", {}),
    "pooled": ("y ~ a + (1 | shop)", {}),
    "smooth": ("y ~ a + smooth(c, 5)", {}),
    "auto": ("y ~ a + c + region", {"auto": True}),
}
VALUES = [None, True, 0, -1, 1, 3, 2**61, 0.5, 1e308, -1e308, 1e-320, "", "shop", "a", "text", [], [0], {}]


def saved(name, path):
    """The text of a model's file, and the kind of interval that the model gives."""
    formula, options = MODELS[name]
    od.fit(DATA, formula, **options).save(path)
    interval = "conformal" if "conformal" in options else "confidence" if "loss" in options else "prediction"
    assert outcome(path, interval) == "predicted"
    return path.read_text(encoding="utf-8"), interval


def outcome(path, interval):
    try:
        model = od.load(path)
    except od.ModelFileError:
        return "refused"
    assert str(model) and model.to_dict()
    try:
        counts = [len(model.predict(DATA, interval=kind)) for kind in (None, interval)]
    except od.OrdinateError:  # a whole model may want other columns, or give no interval
        return "opened"
    assert counts == [len(DATA)] * 2
    return "predicted"


def write_signed(document, path):
    document["checksums"] = {part: checksum(canonical(document[part])) for part in document["checksums"]}
    path.write_text(json.dumps(document))


def places(node):
    """Each container and key inside a document, with only the first items of a list."""
    for key in list(node) if isinstance(node, dict) else range(min(len(node), 2)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


@pytest.mark.parametrize("name", MODELS)
def test_any_signed_model_file(name, tmp_path):
    path, random, outcomes = tmp_path / "m.json", Random(name), Counter()
    text, interval = saved(name, path)
    for _ in range(100):
        document = json.loads(text)
        node, key = random.choice(
            [place for part in document["checksums"] for place in places(document[part])]
        )
        alike = [value for value in VALUES if isinstance(value, str) == isinstance(node[key], str)]
        if random.random() < 0.15:
            del node[key]
        else:
            node[key] = random.choice(alike)
        write_signed(document, path)
        outcomes[outcome(path, interval)] += 1
    assert min(outcomes["predicted"], outcomes["refused"]) >= 8


@pytest.mark.parametrize("name", ["ridge", "pooled", "huber", "quantile", "instruments"])
def test_a_signed_file_that_lacks_part_of_its_likelihood_is_refused(name, tmp_path):
    text, interval = saved(name, path := tmp_path / "m.json")
    outcomes = Counter()
    for field in json.loads(text)["model"]["fits"][0]["likelihood"]:
        document = json.loads(text)
        del document["model"]["fits"][0]["likelihood"][field]
        write_signed(document, path)
        outcomes[outcome(path, interval)] += 1
    assert outcomes.keys() == {"refused"}


def test_damage_to_any_bytes_of_the_model_or_its_moments_is_refused(tmp_path):
    path, random, outcomes = tmp_path / "m.json", Random(0), Counter()
    text, interval = saved("bases", path)
    content, first = text.encode(), text.index('"model": ', text.index("}"))
    for start in random.sample(range(first, len(content) - 2), 200):
        patch = random.randbytes(random.randint(0, 4))
        path.write_bytes(content[:start] + patch + content[start + random.randint(5, 50) :])
        outcomes[outcome(path, interval)] += 1
    assert outcomes == {"refused": 200}


def test_any_damage_to_the_head_of_a_file(tmp_path):
    """Only `written_by` may change, since nothing depends on it."""
    path, outcomes = tmp_path / "m.json", {}
    text, interval = saved("bases", path)
    for place in range(text.index("}")):
        path.write_text(text[:place] + "?" + text[place + 1 :], encoding="utf-8")
        outcomes[place] = outcome(path, interval)
    spared = {place for place, found in outcomes.items() if found != "refused"}
    assert spared and spared <= set(range(text.index('"written_by"'), text.index('"checksums"')))

"""Whatever the formula or the model file, only our own errors come out."""

import json
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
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


@settings(max_examples=500, derandomize=True, deadline=None)
@given(formulas)
def test_any_formula(formula):
    with suppress(od.OrdinateError):
        model = od.fit(TABLE, formula)
        assert str(model)
        assert len(model.predict(TABLE)) == len(TABLE)


@pytest.fixture(scope="module")
def saved_models(tmp_path_factory):
    path, texts = tmp_path_factory.mktemp("fuzz") / "m.json", []
    for formula, options in [
        ("log(price) ~ poly(area, 2) + ns(rate, df=2) + town", {"weights": "area", "se": "HC1"}),
        ("price ~ scale(area) + pool", {"penalty": od.Ridge(1.0)}),
        ("price ~ area + I(2*area) | town", {}),
        ("price ~ area", {"by": "town"}),
    ]:
        od.fit(TABLE, formula, **options).save(path)
        texts.append(path.read_text(encoding="utf-8"))
    return path, texts


def places(node):
    """Each container and key inside a document, with only the first items of a list."""
    for key in list(node) if isinstance(node, dict) else range(min(len(node), 2)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


def use(path):
    with suppress(od.OrdinateError):
        model = od.load(path)
        assert str(model)
        for interval in (None, "prediction"):
            assert len(model.predict(TABLE, interval=interval)) == len(TABLE)


VALUES = [None, True, 0, -1, 1, 3, 2**61, 0.5, 1e308, -1e308, 1e-320, "", "town", "area", "text", [], [0], {}]


@settings(max_examples=500, derandomize=True, deadline=None)
@given(st.integers(0, 3), st.randoms(use_true_random=True))
def test_any_signed_model_file(saved_models, which, random):
    path, texts = saved_models
    document = json.loads(texts[which])
    node, key = random.choice([*places(document["model"]), *places(document["moments"])])
    alike = [value for value in VALUES if isinstance(value, str) == isinstance(node[key], str)]
    if random.random() < 0.15:
        del node[key]
    else:
        node[key] = random.choice(alike)
    document["checksums"] = {name: checksum(canonical(document[name])) for name in ("model", "moments")}
    path.write_text(json.dumps(document))
    use(path)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.integers(0, 3000), st.integers(0, 50), st.binary(max_size=4))
def test_any_damage_to_the_bytes(saved_models, start, length, patch):
    path, texts = saved_models
    content = texts[0].encode()
    path.write_bytes(content[:start] + patch + content[start + length :])
    use(path)

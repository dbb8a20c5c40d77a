"""The names that the package exports."""

from importlib import import_module

import pytest


@pytest.mark.parametrize("name", ["ordinate", "ordinate.plots", "ordinate.sklearn"])
def test_every_public_name_has_a_docstring(name):
    module = import_module(name)
    assert module.__all__
    assert [each for each in module.__all__ if not getattr(module, each).__doc__] == []

import pytest
from hypothesis import settings

from ordinate.kernels import dispatch
from ordinate.text import IN_COMMAND

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(params=dispatch.available())
def kernel(request, monkeypatch):
    """Each instruction set that this machine has, and the portable twin."""
    monkeypatch.setenv("ORDINATE_KERNEL", request.param)
    return request.param


@pytest.fixture
def with_flags():
    """Messages name the command's flags, and not keywords."""
    outside = IN_COMMAND.set(True)
    yield
    IN_COMMAND.reset(outside)

import pytest

from tokendyno.machine import gpus


@pytest.fixture(autouse=True)
def gpus_are_listed_anew():
    """A test's stand-in for nvidia-smi must not be remembered by the next."""
    gpus._installed.cache_clear()
    yield
    gpus._installed.cache_clear()

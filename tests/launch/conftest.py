import pytest

from tokendyno.launch import gpus


@pytest.fixture(autouse=True, scope="session")
def no_docker_engine(tmp_path_factory):
    """Keep Docker's client away from any engine that this machine has."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DOCKER_HOST", f"unix://{tmp_path_factory.mktemp('docker')}/none.sock")
        yield


@pytest.fixture(autouse=True)
def gpus_are_listed_anew():
    """A test's stand-in for nvidia-smi must not be remembered by the next."""
    gpus._installed.cache_clear()
    yield
    gpus._installed.cache_clear()

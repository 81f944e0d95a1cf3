from contextlib import ExitStack

import pytest

from support.fake_server import write_tokenizer
from support.loads import serving


@pytest.fixture(scope="session")
def words(tmp_path_factory):
    """A tokenizer for which a word is a token, as it is for the stand-in servers."""
    return str(write_tokenizer(tmp_path_factory.mktemp("tokenizer")))


@pytest.fixture
def serve():
    with ExitStack() as stack:
        yield lambda flags="", *more, **options: stack.enter_context(
            serving(*flags.split(), *more, **options)
        )

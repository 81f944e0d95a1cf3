import pytest
from github.project import Project


@pytest.fixture
def project(request, tmp_path):
    made = Project(tmp_path, getattr(request, "param", ""))
    yield made
    made.github.close()
    assert made.github.too_soon == []

import pytest

from support.reruns import was_client_limited
from support.results import measurement, store_run
from tokendyno.model.records import Notice


@pytest.mark.parametrize("parts", [("client", "limited"), ("failed", "requests")])
def test_only_a_client_that_was_short_of_cpu_earns_a_second_try(tmp_path, parts):
    store_run(tmp_path, [measurement(valid=False, reasons=(Notice("-".join(parts), ""),))])
    assert was_client_limited(AssertionError("2 != 3"), tmp_path) == (parts[0] == "client")

import pytest

from qaeguard.flows import read, synthetic_traffic, write_zeek


@pytest.fixture(scope="session")
def traffic(tmp_path_factory):
    path = tmp_path_factory.mktemp("synthetic") / "conn.log"
    write_zeek(synthetic_traffic(6000, seed=0), path)
    return read(path)

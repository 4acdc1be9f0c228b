import pytest

from qaeguard.cli import app
from qaeguard.flows import read, synthetic_traffic, write_zeek
from qaeguard.model.settings import Settings
from qaeguard.training.pipeline import train


@pytest.fixture(scope="session")
def synthetic(tmp_path_factory):
    def flows(rows, seed, **options):
        path = tmp_path_factory.mktemp("synthetic") / "conn.log"
        write_zeek(synthetic_traffic(rows, seed=seed, **options), path)
        return read(path)

    return flows


@pytest.fixture(scope="session")
def traffic(synthetic):
    return synthetic(6000, 0)


@pytest.fixture(scope="session")
def model(traffic):
    return train(traffic.features, traffic.labels, Settings(steps=600), families=traffic.families)


@pytest.fixture
def command(capsys):
    """Runs a verb in this process, and gives its output as one line."""

    def run(*words):
        app(list(map(str, words)), standalone_mode=False)
        return " ".join(capsys.readouterr().out.split())

    return run

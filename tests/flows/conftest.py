import json

import pytest

from qaeguard.choices import Choices
from qaeguard.flows import ReadOptions, concat, scan, synthetic_traffic, write_zeek


@pytest.fixture
def save(tmp_path):
    """Write text or bytes to a file, and give its path."""

    def write(content, name="flows.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture(scope="session")
def load():
    """Read as the commands do: through `scan`, without warnings. It takes options and choices."""

    def read(*paths, **options):
        chosen = {name: options.pop(name) for name in list(options) if hasattr(Choices, name)}
        return concat(p.parse() for p in scan(paths, ReadOptions(Choices(**chosen), **options)))

    return read


@pytest.fixture(scope="session")
def traffic():
    return synthetic_traffic(60, seed=1)


@pytest.fixture(scope="session")
def zeek(traffic, tmp_path_factory):
    """The traffic as a Zeek TSV log, whose first row is on line 9."""
    path = tmp_path_factory.mktemp("zeek") / "conn.log"
    write_zeek(traffic, path)
    return path.read_text()


@pytest.fixture(scope="session")
def zeek_json(traffic):
    rows = ({k: v for k, v in r.items() if v is not None} for r in traffic.iter_rows(named=True))
    return "".join(json.dumps(row) + "\n" for row in rows)

import subprocess
import sys

import pytest


@pytest.fixture(scope="session")
def run():
    """Run the command as a user does; it never shows a traceback."""

    def command(*arguments, status=0, **options):
        words = [sys.executable, "-m", "qaeguard", *map(str, arguments)]
        done = subprocess.run(words, capture_output=True, text=True, check=False, **options)
        assert "Traceback" not in done.stderr, done.stderr
        assert done.returncode == status, done.stderr
        return done

    return command


@pytest.fixture(scope="session")
def demo(run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    run("demo", "-o", folder)
    return folder

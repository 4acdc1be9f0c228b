"""Results that cannot be written as asked."""

import errno
import io
import os
import sys
from pathlib import Path

import polars as pl
import pytest

from qaeguard.cli import console, options
from qaeguard.errors import InputError
from qaeguard.flows import read
from qaeguard.jobs.writing import write


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no /dev/full")
@pytest.mark.parametrize("suffix", [".parquet", ".csv", ".jsonl"])
@pytest.mark.parametrize("rows", [3, 100_000])
def test_a_full_disk_is_an_error_that_names_the_file(suffix, rows, tmp_path):
    (path := tmp_path / f"scores{suffix}").symlink_to("/dev/full")
    with pytest.raises(OSError, match="No space") as raised:
        write(iter([pl.DataFrame({"line": range(rows)})] * 2), path)
    assert (raised.value.errno, raised.value.filename) == (errno.ENOSPC, str(path))


def test_the_file_on_standard_input_is_never_the_output(save):
    path, saved = save("a\n1\n"), os.dup(0)
    try:
        with path.open() as file:
            os.dup2(file.fileno(), 0)
        with pytest.raises(InputError, match="would replace an input"):
            options.check_output(path, ["-"])
        options.check_output(save("", "other.csv"), ["-"])
    finally:
        os.dup2(saved, 0)
        os.close(saved)


def test_accents_are_spelt_out_where_the_locale_lacks_them(monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(written := io.BytesIO(), "ascii"))
    console.escape_unencodable()
    console.show([("Features", "durée")])
    assert written.getvalue() == b"Features  dur\\xe9e\n"


def test_a_file_whose_name_is_not_utf8_is_read(save):
    flows = read(save("a,b\n1,2\n", os.fsdecode(b"caf\xe9.csv")))
    assert flows.identity["file"][0].endswith("caf\ufffd.csv")

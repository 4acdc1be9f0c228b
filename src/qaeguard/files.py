"""Writing a file so that a failure leaves the old one, or none."""

import errno
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a stream whose bytes take the place of `path` once the block ends without error."""
    # A pipe or a device is written, never replaced.
    special = Path(path).exists() and not Path(path).is_file()
    try:
        with Path(path).open("wb") if special else _drafted(path) as stream:
            yield stream
    except OSError as error:
        if error.errno in _NO_ROOM and not error.filename:
            raise OSError(error.errno, error.strerror, os.fspath(path)) from None
        raise


@contextmanager
def _drafted(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    target = Path(path).resolve()
    draft = target.with_name(f".{secrets.token_hex(6)}.part")
    try:
        stream = draft.open("xb")
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    try:
        with stream:
            if target.exists():
                shutil.copymode(target, draft)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)

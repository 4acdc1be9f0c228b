"""The model file: a zip of `model.json` and NumPy arrays. Reading it never runs code.

The JSON of the present version mirrors the dataclasses of `Model`. Any change to them needs a new
version, and a step in `migrations` that brings the version before it up to date.
"""

import io
import json
import math
import types
import zipfile
from dataclasses import fields, is_dataclass
from typing import Any, BinaryIO, get_args, get_origin, get_type_hints

import numpy as np

from qaeguard.errors import InputError
from qaeguard.model.migrations import VERSION, migrate
from qaeguard.quantum.ansatz import Ansatz

FORMAT = "qaeguard model"
MAX_BYTES = 1 << 29


def pack(model: Any) -> bytes:
    """Return the file's bytes; equal models give equal bytes."""
    members: dict[str, bytes] = {}

    def plain(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if isinstance(value, np.ndarray):
            np.save(buffer := io.BytesIO(), value, allow_pickle=False)
            members[name := f"{len(members)}.npy"] = buffer.getvalue()
            return name
        if isinstance(value, Ansatz):
            return value.to_lists()
        return {field.name: getattr(value, field.name) for field in fields(value)}

    document = {"format": FORMAT, "version": VERSION, "model": model}
    text = json.dumps(document, default=plain, allow_nan=False)
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in {"model.json": text.encode(), **members}.items():
            archive.writestr(zipfile.ZipInfo(name), content)
    return buffer.getvalue()


def _build(kind: Any, value: Any, archive: zipfile.ZipFile) -> Any:
    """Turn JSON into the annotated type."""
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is types.UnionType:
        return None if value is None else _build(arguments[0], value, archive)
    if origin in (list, tuple):
        return origin(_build(arguments[0], item, archive) for item in value)
    if origin is dict:
        return {key: _build(arguments[1], item, archive) for key, item in value.items()}
    if kind is np.ndarray:
        return np.load(io.BytesIO(archive.read(value)), allow_pickle=False)
    if kind is Ansatz:
        return Ansatz.from_lists(*value)
    if isinstance(kind, type) and is_dataclass(kind):
        hints = get_type_hints(kind)
        return kind(**{name: _build(hints[name], item, archive) for name, item in value.items()})
    if not isinstance(value, (int, float) if kind in (float, bool) else kind):
        raise TypeError(f"expected {kind.__name__}, got {type(value).__name__}")
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError(f"it holds the number {value}")
    return value


def unpack[T](kind: type[T], stream: BinaryIO, name: str) -> T:
    """Read what `pack` wrote; `name` is the file's, for messages."""
    try:
        with zipfile.ZipFile(stream) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                raise ValueError(f"it unpacks to over {MAX_BYTES >> 20} MB")
            document = json.loads(archive.read("model.json"))
            if document["format"] != FORMAT:
                raise ValueError("it has another format")
            if document["version"] <= VERSION:
                return _build(kind, migrate(document), archive)
    except Exception as error:  # Damage can surface as nearly any exception of the parsers.
        raise InputError(
            f"{name} is not a qaeguard model, or is cut short or damaged ({error})"
        ) from error
    raise InputError(
        f"{name} has model format {document['version']}, and this release reads up to "
        f"{VERSION}; upgrade qaeguard"
    )


def from_bytes[T](kind: type[T], content: bytes) -> T:
    """Undo `pack`."""
    return unpack(kind, io.BytesIO(content), "the copy")

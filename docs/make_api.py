"""Write api.md from the docstrings. Run `python docs/make_api.py` after changing a public one.

The page covers `qaeguard.__all__`, every name that an example in the manual imports from a
submodule, and the types that these return.
"""

import inspect
import re
import textwrap
from annotationlib import Format
from collections.abc import Iterator
from dataclasses import fields
from functools import cached_property
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import qaeguard
from qaeguard.model.settings import Settings

PAGE = Path(__file__).with_name("api.md")
RETURNED = [
    "qaeguard.devices.Device",
    "qaeguard.hosts.findings.Findings",
    "qaeguard.hosts.incidents.Incident",
    "qaeguard.model.assessment.Assessment",
    "qaeguard.model.history.Curve",
    "qaeguard.model.history.History",
    "qaeguard.model.reasons.Reason",
    "qaeguard.model.stages.Weights",
]
_IMPORT = re.compile(r"^from (qaeguard\.[\w.]+) import ([\w, ]+)", re.MULTILINE)
_SECTION = re.compile(r"^(Args|Attributes|Returns|Raises|Yields):\n((?: {4}.*\n?)+)", re.MULTILINE)
_ENTRY = re.compile(r"^ {4}(?:(\w+): )?(\S.*(?:\n {8}.*)*)", re.MULTILINE)


def _imported_by_examples() -> Iterator[str]:
    """Yield the full names; of an imported module, those that the example's page takes from it."""
    for page in [PAGE.parents[1] / "README.md", *PAGE.parent.glob("*.md")]:
        text = "" if page == PAGE else page.read_text(encoding="utf-8")
        for module, names in _IMPORT.findall(text):
            for name in names.replace(",", " ").split():
                if inspect.ismodule(resolve_name(full := f"{module}.{name}")):
                    yield from (f"{full}.{use}" for use in re.findall(rf"\b{name}\.(\w+)\(", text))
                else:
                    yield full


def _as_list(section: re.Match[str]) -> str:
    entries = (
        f"- {f'`{name}`: ' if name else ''}{' '.join(text.split())}\n"
        for name, text in _ENTRY.findall(section[2])
    )
    return f"{section[1]}:\n\n{''.join(entries)}"


def _text(thing: Any) -> str:
    return _SECTION.sub(_as_list, inspect.getdoc(thing) or "").strip()


def _signature(name: str, thing: Any) -> str:
    """Return the call with its defaults; the docstring says what each argument is."""
    found = inspect.signature(thing, annotation_format=Format.FORWARDREF)
    own = [p.replace(annotation=p.empty) for p in found.parameters.values() if p.name != "self"]
    call = re.sub(r"<function (\w+) at \w+>", r"\1", f"{name}{inspect.Signature(own)}")
    return "```py\n" + "\n    ".join(textwrap.wrap(call, 96, break_long_words=False)) + "\n```"


def _members(name: str, kind: type) -> Iterator[str]:
    for member, value in vars(kind).items():
        if member.startswith("_") or member == "set_params":
            continue
        if isinstance(value, property | cached_property) and value.__doc__:
            yield from (f"#### `{name}.{member}`", _text(value))
        elif inspect.isfunction(value) or isinstance(value, classmethod | staticmethod):
            method = getattr(kind, member)
            yield from (f"#### `{name}.{member}`", _signature(member, method), _text(method))


def _entry(full_name: str) -> Iterator[str]:
    thing, name = resolve_name(full_name), full_name.rpartition(".")[2]
    yield f"### `{full_name}`"
    # Users build the estimators and devices; the other classes only come back as results.
    if inspect.isfunction(thing) or hasattr(thing, "fit") or name == "Device":
        yield _signature(name, thing)
    yield _text(thing)
    if thing is qaeguard.Detector:
        taken = [f for f in fields(Settings) if f.name in thing().get_params()]
        yield "Settings:\n\n" + "\n".join(f"- `{f.name}`: {f.metadata['text']}" for f in taken)
    if inspect.isclass(thing):
        yield from _members(name, thing)


def page() -> str:
    """Return the whole page."""
    top = [f"qaeguard.{name}" for name in sorted(qaeguard.__all__)]
    parts = [
        "# Python reference",
        "[python.md](python.md) and [tutorial.md](tutorial.md) show these names in use. This page "
        "is made from the\ndocstrings by `python docs/make_api.py`.",
    ]
    for heading, names in (
        ("The package", top),
        ("Submodules and results", sorted({*_imported_by_examples(), *RETURNED})),
    ):
        parts += [f"## {heading}", *(part for name in names for part in _entry(name))]
    return "\n\n".join(filter(None, parts)) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")

"""Fills the pages' templates. Whatever they are given stays text."""

from typing import Any

import jinja2

from qaeguard.text import printable


def _as_text(value: object) -> object:
    return value if hasattr(value, "__html__") else printable(value)  # Macros give markup.


def render(template: str, **values: Any) -> str:
    """Return a template of `templates/`, filled in."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_as_text,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template(template).render(values)

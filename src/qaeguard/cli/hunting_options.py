"""The options that `hunt`, `watch` and `incidents` share."""

from pathlib import Path
from typing import Annotated

from typer import Option

Baseline = Annotated[
    list[str] | None,
    Option(metavar="FILE", help="Earlier traffic, to learn from and not to report on."),
]
HomeSubnets = Annotated[
    list[str] | None,
    Option("--home", metavar="SUBNET", help="Your own addresses; by default, the private ranges."),
]
ConfigFile = Annotated[
    Path | None,
    Option("--config", metavar="FILE", help="The TOML file of home subnets, names and rules."),
]
Json = Annotated[bool, Option("--json", help="Print hosts, incidents and notices as JSON.")]
Report = Annotated[
    Path | None, Option(metavar="OUT.html", help="Write a page that needs no other file.")
]

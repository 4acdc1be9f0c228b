"""The errors that a user can mend, which the command line shows without a traceback."""

from importlib.util import find_spec


class InputError(ValueError):
    """A file, column or option is wrong; the message names it and says what would be right."""


def require(module: str, *, extra: str, purpose: str) -> None:
    """Say which extra to install when `purpose` needs a `module` that is absent."""
    if find_spec(module) is None:
        raise InputError(
            f"{purpose} needs the extra qaeguard[{extra}]; "
            f'in a checkout, run: pip install ".[{extra}]"'
        )

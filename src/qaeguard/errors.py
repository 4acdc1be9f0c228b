"""The errors that a user can mend, which the command line shows without a traceback."""

import sys
from importlib.util import find_spec

# The libraries that have no build for Python 3.15, which their extras therefore leave out.
_ONLY_ON_3_14 = {"nfstream": "NFStream", "onnxruntime": "ONNX Runtime"}


class InputError(ValueError):
    """A file, column or option is wrong; the message names it and says what would be right."""


def require(module: str, *, extra: str, purpose: str) -> None:
    """Say which extra to install when `purpose` needs a `module` that is absent."""
    if find_spec(module) is not None:
        return
    install = f'in a checkout, run: pip install ".[{extra}]"'
    if module in _ONLY_ON_3_14 and sys.version_info >= (3, 15):
        raise InputError(
            f"{purpose} needs {_ONLY_ON_3_14[module]}, which has no build for Python 3.15. "
            f"Use Python 3.14 and the extra qaeguard[{extra}]; {install}"
        )
    raise InputError(f"{purpose} needs the extra qaeguard[{extra}]; {install}")

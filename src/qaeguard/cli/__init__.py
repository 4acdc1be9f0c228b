"""The command line. Each verb imports its work only when it runs, so that --help is instant."""

import atexit
import gc
import logging
import os
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

import qaeguard
from qaeguard.cli import (
    accept,
    calibrate,
    demo,
    evaluate,
    export,
    hunt,
    incidents,
    inspect,
    reproduce,
    score,
    train,
    watch,
)
from qaeguard.cli.console import Messages, escape_unencodable, say
from qaeguard.errors import InputError


class _Verb(TyperCommand):
    """A command whose help shows no type beside a flag, as if it took a value."""

    def format_help(self, context: Any, formatter: Any) -> None:
        for parameter in self.get_params(context):
            if getattr(parameter, "is_flag", False):
                parameter.metavar = ""
        super().format_help(context, formatter)


app = typer.Typer(
    help="Detect intrusions in IoT traffic with a simulated quantum autoencoder and kernel.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for verb in (
    demo.demo,
    hunt.hunt,
    watch.watch,
    incidents.incidents,
    accept.accept,
    train.train,
    score.score,
    evaluate.evaluate,
    calibrate.calibrate,
    inspect.inspect,
    export.export,
    reproduce.reproduce,
):
    app.command(cls=_Verb)(verb)


def _version(asked: bool) -> None:
    if asked:
        print(f"qaeguard {qaeguard.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version and exit.", callback=_version)
    ] = False,
) -> None:
    """Take the options that come before a verb."""


def main() -> None:
    """Run a command; a user's mistake ends in one line and exit status 1."""
    # Start-up makes many lasting objects, and BLAS threads would only spin beside our own.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    escape_unencodable()
    log = logging.getLogger("qaeguard")
    log.handlers, log.propagate = [Messages()], False
    log.setLevel(logging.INFO)
    try:
        app()
    except BrokenPipeError:  # The reader, such as head, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except (InputError, OSError) as error:
        if isinstance(error, OSError) and error.filename:
            say(f"Error: {error.filename}: {error.strerror}")
        else:
            say(f"Error: {error}")
        sys.exit(1)

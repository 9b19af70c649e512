"""The ``retrieval`` command. Each command imports the library itself, so --help is quick."""

import atexit
import gc
import os
import signal
import sys
from contextlib import nullcontext
from typing import Any

import typer
from typer.core import TyperCommand

from retrieval.cli import (
    compare,
    demo,
    libs,
    opacity,
    predict,
    retrieve,
    show,
    simulate,
    study,
    survey,
    train,
    transfer,
    validate,
)
from retrieval.support import devices
from retrieval.support.caches import keep_compiled_code
from retrieval.support.errors import InputError

_INTERRUPTED = 130
# These only read and write files, and need not wait for JAX to load.
_WITHOUT_DEVICE = ("show",)


class _Command(TyperCommand):
    def invoke(self, ctx: Any) -> Any:
        with nullcontext() if self.name in _WITHOUT_DEVICE else devices.watching(typer.echo):
            return super().invoke(ctx)

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Refuse a second file or column where one is taken, which would drop the first."""
        given = [argument.partition("=")[0] for argument in args]
        for parameter in self.params:
            option, is_input = parameter.opts[0], parameter.name != "out"
            names_one = parameter.metavar in ("FILE", "CSV", "DIR", "COL")
            if is_input and names_one and not parameter.multiple and given.count(option) > 1:
                raise InputError(f"{option} can be given only once.")
        return super().parse_args(ctx, args)


app = typer.Typer(
    help="Spectra in, composition with honest uncertainty out.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    demo.demo,
    train.train,
    predict.predict,
    validate.validate,
    transfer.transfer,
    compare.compare,
    study.study,
    simulate.simulate,
    show.show,
    retrieve.retrieve,
    retrieve.rerun,
    survey.survey,
):
    app.command(cls=_Command)(command)
app.add_typer(libs.app, name="libs")
app.add_typer(opacity.app, name="opacity")


def main(arguments: list[str] | None = None) -> None:
    try:
        app(arguments, prog_name="retrieval")
    except (InputError, FloatingPointError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(1)
    except MemoryError as error:
        print(f"Error: This needs more memory than is free. {error}", file=sys.stderr)
        sys.exit(1)


def program() -> None:
    """:func:`main`, with the settings that suit a process of its own."""
    # The libraries' imports make many lasting objects, which need not be searched for garbage
    # while they load and again at the exit.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    devices.allocate_on_demand()
    keep_compiled_code()
    # As for Ctrl-C, so that a job scheduler's kill leaves no temporary file.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        main()
    except SystemExit as stop:
        if stop.code != _INTERRUPTED:
            raise
        sys.stdout.flush()
        print("\nStopped. Files are as they were, or whole.", file=sys.stderr, flush=True)
        # Other threads may be deep in a library, where an orderly exit would wait or crash.
        os._exit(_INTERRUPTED)

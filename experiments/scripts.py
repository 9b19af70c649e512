"""The command line that the experiments share."""

import sys
from collections.abc import Callable
from typing import Any

import typer


def run(main: Callable[..., None], description: str | None, **quick: Any) -> None:
    """Run a script, whose --quick makes these values the defaults of its options."""
    options = " ".join(f"--{name.replace('_', '-')} {value}" for name, value in quick.items())
    arguments = [argument for argument in sys.argv[1:] if argument != "--quick"]
    app = typer.Typer(add_completion=False, rich_markup_mode=None)
    app.command(
        help=description,
        epilog=f"--quick makes a trial run, with {options or 'nothing changed: it is short'}.",
        context_settings={"default_map": quick if "--quick" in sys.argv else {}},
    )(main)
    app(arguments)

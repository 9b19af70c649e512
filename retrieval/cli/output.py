"""Tables on the terminal."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd


def print_table(frame: "pd.DataFrame") -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    first, *others = frame.columns
    columns = [Column(first, overflow="fold"), *(Column(name, justify="right") for name in others)]
    table = Table(*columns, box=box.SIMPLE_HEAD)
    for row in frame.itertuples(index=False):
        table.add_row(*map(str, row))
    Console(markup=False, emoji=False, highlight=False).print(table)

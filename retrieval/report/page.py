"""One self-contained HTML page of text, tables and figures."""

import base64
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import jinja2
import pandas as pd
from matplotlib.figure import Figure

from retrieval.report.figures import figure_bytes
from retrieval.support.files import PathLike, replacing


class Picture(NamedTuple):
    """A figure that is drawn already."""

    title: str
    data_url: str

    @classmethod
    def of(cls, figure: "Figure | Picture") -> "Picture":
        if isinstance(figure, Picture):
            return figure
        encoded = base64.b64encode(figure_bytes(figure)).decode()
        return cls(figure.get_suptitle(), f"data:image/png;base64,{encoded}")


class Section(NamedTuple):
    heading: str
    paragraphs: Sequence[str] = ()
    table: pd.DataFrame | None = None
    figures: Sequence[Figure | Picture] = ()
    folded: bool = False  # shown only once its heading is clicked
    links: Sequence[tuple[str, str]] = ()  # each one's text and address


def _is_worded(table: pd.DataFrame) -> list[bool]:
    """Which columns hold mostly words, which read best from the left."""
    counts = (sum(str(cell)[:1].isalpha() for cell in cells) for _, cells in table.items())
    return [count > 0.6 * len(table) for count in counts]


def write_page(
    path: PathLike,
    title: str,
    sections: Iterable[Section],
    lead: str = "",
    alarming: bool = False,
    command: str = "",
) -> None:
    """Write the page. All text is escaped, so a name stays a name.

    ``lead`` stands above the title, in red if ``alarming``. ``command`` names the one command that
    may replace the page later.
    """
    environment = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True)
    environment.filters |= {"picture": Picture.of, "worded": _is_worded}
    page = environment.get_template("page.html").render(
        title=title, sections=sections, lead=lead, alarming=alarming, command=command
    )
    with replacing(path) as temporary:
        temporary.write_text(page, encoding="utf-8")

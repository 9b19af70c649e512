"""MkDocs hooks that make the manual's home page and its pages of reference from the source."""

import importlib
import inspect
import re
from pathlib import Path
from typing import Any

import typer
from mkdocs.structure.files import File, Files

from retrieval.cli import app

_ROOT = Path(__file__).parents[1]
_PACKAGES = ("retrieval", "retrieval.transit", "fdiv")


def on_files(files: Files, config: Any) -> Files:
    pages = {"index.md": _home(), "reference/commands.md": _commands()}
    pages |= {f"reference/{package}.md": _api(package) for package in _PACKAGES}
    for path, text in pages.items():
        files.append(File.generated(config, path, content=text))
    return files


def on_page_markdown(markdown: str, **_: Any) -> str:
    """Links to files outside the manual become plain text."""
    return re.sub(r"\[([^]]+)\]\(\.\./retrieval/[^)]+\)", r"\1", markdown)


def on_page_content(html: str, **_: Any) -> str:
    """Docstrings name other objects with Sphinx's roles, which MkDocs would print."""
    return re.sub(r":(?:func|class|meth|attr):(?=<code>)", "", html)


def _home() -> str:
    """The README. Its links to files outside the manual become plain text."""
    text = (_ROOT / "README.md").read_text(encoding="utf-8")
    return re.sub(r"\[([^]]+)\]\((?!docs/)[^)]+\)", r"\1", text).replace("](docs/", "](")


def _commands() -> str:
    def sections(command: Any, parent: Any, name: str) -> list[str]:
        context = command.context_class(command, parent, name, terminal_width=100)
        if not hasattr(command, "commands"):
            return [f"## {context.command_path}\n\n```text\n{command.get_help(context)}\n```"]
        return [
            text for own, one in command.commands.items() for text in sections(one, context, own)
        ]

    return "\n\n".join(["# Commands", *sections(typer.main.get_command(app), None, "retrieval")])


def _api(package: str) -> str:
    module = importlib.import_module(package)
    public = (getattr(module, name) for name in module.__all__)
    named = (one for one in public if inspect.isclass(one) or hasattr(one, "__qualname__"))
    return "\n\n".join([f"# {package}", *(f"::: {one.__module__}.{one.__name__}" for one in named)])

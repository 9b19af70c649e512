import re
import shlex
from pathlib import Path

import jax
import pytest
import typer

from retrieval.cli import app, main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


@pytest.mark.parametrize(
    "page",
    [p for p in PAGES if "```python" in p.read_text()],
    ids=lambda p: f"{p.parent.name}/{p.name}",
)
@pytest.mark.users_network
def test_examples_run(page, tmp_path, monkeypatch, capsys, request):
    if page == ROOT / "docs" / "tutorials" / "retrieve.md":
        request.getfixturevalue("full_compiler")
    monkeypatch.chdir(tmp_path)
    # The other pages' commands name the reader's own files, so only a tutorial's can run.
    languages = "python|sh" if page.parent.name == "tutorials" else "python"
    names = {}
    for language, block in re.findall(rf"```({languages})\n(.*?)```", page.read_text(), re.DOTALL):
        with jax.numpy_rank_promotion("allow"):
            if language == "python":
                exec(block, names)
                continue
            for line in block.replace("\\\n", "").splitlines():
                with pytest.raises(SystemExit, match=r"^0$"):
                    main(shlex.split(line)[1:])
    output = capsys.readouterr().out
    assert output
    assert "nan" not in output.lower()


def test_commands_in_the_manual_are_accepted():
    blocks = [b for page in PAGES for b in re.findall(r"```sh\n(.*?)```", page.read_text(), re.S)]
    lines = re.findall(r"(?m)^retrieval (.*)", "".join(blocks).replace("\\\n", ""))
    assert len(lines) > 15
    for words in map(shlex.split, lines):
        command = typer.main.get_command(app)
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        assert command.make_context("retrieval", words).params


def test_links_lead_to_files_and_headings():
    def anchors(page):
        headings = re.findall(r"(?m)^#+ (.*)", page.read_text()) if page.suffix == ".md" else []
        return ["", *(re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings)]

    links = [
        (page.parent / file if file else page, anchor)
        for page in PAGES
        for file, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text())
    ]
    assert links
    assert [(file, at) for file, at in links if not file.exists() or at not in anchors(file)] == []

"""Ctrl-C, kills and full disks leave earlier results whole."""

import signal
import subprocess
import sys
import time
from contextlib import contextmanager

import pandas as pd
import pytest
from matplotlib.figure import Figure

import retrieval
from retrieval import transit
from retrieval.report.figures import save_figure
from retrieval.report.page import Section, write_page
from retrieval.tables import write_csv

resource = pytest.importorskip("resource", reason="these signals and limits are POSIX's")


@contextmanager
def room_for(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "name", ["a.csv", "a.parquet", "a.npz", "result.csv", "a.model", "a.html", "a.png", "a.pdf"]
)
def test_every_writer_keeps_the_old_file_on_a_full_disk(name, rocks, pls, tmp_path):
    (path := tmp_path / name).write_text("old")
    (figure := Figure()).gca().plot(rocks.spectra[0])
    writers = {
        "result.csv": lambda: write_csv(rocks.columns, path),
        "a.model": lambda: pls.save(path),
        "a.html": lambda: write_page(path, "A", [Section("B", figures=[figure])]),
        "a.png": lambda: save_figure(figure, path),
        "a.pdf": lambda: save_figure(figure, path),
    }
    with room_for(2000), pytest.raises(OSError, match=f"File too large: '{path}'"):
        writers.get(name, lambda: retrieval.write_table(rocks, path))()
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {name: "old"}


def stopped(line, folder, once, by):
    """The exit code and the errors of a command that gets a signal once such a file exists."""
    command = [sys.executable, "-m", "retrieval", *line.split()]
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    # A shell's background jobs ignore Ctrl-C, and their children would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with subprocess.Popen(command, cwd=folder, **pipes) as process:
        while process.poll() is None and not any(folder.glob(once)):
            time.sleep(0.02)
        process.send_signal(by)
        errors = process.communicate(timeout=60)[1]
    return process.returncode, errors


@pytest.mark.parametrize("by", [signal.SIGINT, signal.SIGTERM], ids=["Ctrl-C", "kill"])
def test_a_command_stopped_while_it_writes_leaves_only_the_old_file(tmp_path, by):
    transit.simulate(2).write(tmp_path / "t.csv")
    old = (tmp_path / "t.csv").read_text()
    code, errors = stopped("simulate --n 3000000 --out t.csv", tmp_path, ".*t.csv", by)
    assert (code, errors.strip()) == (130, "Stopped. Files are as they were, or whole.")
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"t.csv": old}


def test_a_comparison_killed_outright_goes_on_from_its_finished_cells(tmp_path, rocks):
    retrieval.write_table(rocks, table := tmp_path / "t.csv")
    line = "compare t.csv --targets CaO --models pls,dt --schemes N,S --out d"
    assert stopped(line, tmp_path, "d/cells/pls*", signal.SIGKILL)[0] == -signal.SIGKILL
    finished = {file: file.stat().st_mtime_ns for file in tmp_path.glob("d/cells/pls*")}
    resumed, fresh = (
        retrieval.compare(table, "CaO", models="pls,dt", schemes="N,S", out=out).scores
        for out in (tmp_path / "d", None)
    )
    assert finished == {file: file.stat().st_mtime_ns for file in finished} != {}
    pd.testing.assert_frame_equal(resumed.iloc[:, :-1], fresh.iloc[:, :-1])

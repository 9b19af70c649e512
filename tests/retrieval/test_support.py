"""Checkpoints, the runner, downloads and constants."""

import http.server
import threading
from pathlib import Path

import pytest
from astropy import constants as astropy_constants

from retrieval import InputError
from retrieval.support import checkpoints, constants, downloads
from retrieval.support.running import Cause, Task, running

BODY = bytes(range(256)) * 1000


def test_constants_are_astropys():
    pairs = {
        "ASTRONOMICAL_UNIT": "au",
        "GRAVITATIONAL_CONSTANT": "G",
        "JUPITER_MASS": "M_jup",
        "JUPITER_RADIUS": "R_jup",
        "SUN_RADIUS": "R_sun",
    }
    for ours, theirs in pairs.items():
        expected = getattr(astropy_constants, theirs).si.value
        assert getattr(constants, ours) == pytest.approx(expected, rel=1e-12, abs=0)


def test_a_change_of_the_code_changes_keys_but_not_digests(monkeypatch):
    before, read = (checkpoints.fingerprint(1), checkpoints.digest(1)), Path.read_text

    def edited(file, **options):
        return read(file, **options) + "#" * (file.name == "divergence.py")

    monkeypatch.setattr(Path, "read_text", edited)
    monkeypatch.setattr(checkpoints, "_code_digest", checkpoints._code_digest.__wrapped__)
    assert checkpoints.fingerprint(1) != before[0]
    assert checkpoints.digest(1) == before[1]


@pytest.mark.parametrize("threads", [1, 2])
def test_only_tolerated_errors_become_failures(threads):
    def outcome(error, tolerated):
        def work(*_):
            raise error

        with running(None, None, threads=threads, tolerated=tolerated) as runner:
            return next(runner.run(work, {0: Task(None, 0)}))[1]

    failure = outcome(InputError("No depths."), InputError)
    assert (failure.reason.code, str(failure)) == (Cause.BAD_INPUT, "No depths.")
    failure = outcome(MemoryError("full"), Exception)
    assert (failure.reason.code, str(failure)) == (Cause.ERROR, "MemoryError: full")
    with pytest.raises(MemoryError):
        outcome(MemoryError(), InputError)


@pytest.fixture
def server(monkeypatch):
    """It answers as its ``script`` says, in turn: a status, an ETag and how much of the body."""
    monkeypatch.setattr(downloads, "_BACKOFF_SECONDS", 0)

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            status, tag, length = server.script.pop(0)
            server.conditions.append(self.headers["If-Range"])
            self.send_response(status)
            self.send_header("Content-Length", str(len(BODY)))
            self.send_header("ETag", tag)
            self.end_headers()
            self.wfile.write(BODY[:length])

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url, server.conditions = f"http://127.0.0.1:{server.server_port}/file", []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_a_busy_server_is_asked_again(server, tmp_path):
    server.script = [(503, "", None), (429, "", None), (200, "", None)]
    downloads.download(server.url, tmp_path / "file", id)
    assert (tmp_path / "file").read_bytes() == BODY


@pytest.mark.parametrize(("tag", "condition"), [('"1"', '"1"'), ('W/"1"', None)])
def test_half_a_file_is_never_whole_and_resumes_only_by_a_strong_tag(
    server, tmp_path, monkeypatch, tag, condition
):
    from urllib3 import HTTPResponse

    # As in urllib3 1.26, which does not check the length itself.
    start = HTTPResponse.__init__
    lenient = {"enforce_content_length": False}
    monkeypatch.setattr(HTTPResponse, "__init__", lambda *a, **k: start(*a, **k | lenient))
    server.script = [(200, tag, 100_000), (200, tag, None)]
    with pytest.raises(InputError, match="after 100000 of 256000 bytes"):
        downloads.download(server.url, tmp_path / "file", id)
    assert not (tmp_path / "file").exists()
    downloads.download(server.url, tmp_path / "file", id)
    assert server.conditions == [None, condition]
    assert (tmp_path / "file").read_bytes() == BODY

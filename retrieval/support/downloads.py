"""Checked downloads that resume."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from html.parser import HTMLParser
from http import HTTPStatus
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urljoin

from retrieval.support.errors import InputError
from retrieval.support.progress import progress_bar

_TIMEOUT_SECONDS = 60
_BACKOFF_SECONDS = 0.5
_BUSY = (429, 500, 502, 503, 504)
_CHUNK_BYTES = 2**16
# One part of a path on any system, and so never a way out of its folder.
_PLAIN_NAME = re.compile(r"[^./\\:?#][^/\\:?#]*")


def download(url: str, path: Path, check: Callable[[Path], object], progress: bool = True) -> None:
    """Fetch a file that is not there yet. It appears only if ``check`` raises no InputError.

    What an interrupted call fetched is kept beside it, and used if the server's file is unchanged.
    """
    if path.exists():
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    part, stamp = (path.with_name(f".{path.name}.{ending}") for ending in ("part", "stamp"))
    with _explained(url):
        _fetch(url, part, stamp, path.name, progress)
    try:
        check(part)
        part.replace(path)
    except InputError as error:
        part.unlink()
        reason = str(error).replace(str(part), "it")
        raise InputError(f"{url} is not the expected file: {reason}") from error
    finally:
        stamp.unlink(missing_ok=True)


def _get(url: str, **options: Any) -> Any:
    """The response, after a few more tries if the server is busy or the connection fails."""
    import requests
    from urllib3.util import Retry

    retry = Retry(total=4, connect=2, backoff_factor=_BACKOFF_SECONDS, status_forcelist=_BUSY)
    session = requests.Session()
    for scheme in ("http://", "https://"):
        session.mount(scheme, requests.adapters.HTTPAdapter(max_retries=retry))
    return session.get(url, timeout=_TIMEOUT_SECONDS, **options)


def _fetch(url: str, part: Path, stamp: Path, title: str, progress: bool) -> None:
    # Offsets count the file's own bytes, so it must not come compressed.
    headers, start = {"Accept-Encoding": "identity"}, 0
    version = stamp.read_text() if part.exists() and stamp.exists() else ""
    # A weak ETag does not promise the same bytes, and If-Range forbids it.
    if version and not version.startswith("W/"):
        # From the last byte that we have, so that the range is never empty.
        start = max(part.stat().st_size - 1, 0)
        headers |= {"Range": f"bytes={start}-", "If-Range": version}
    with _get(url, headers=headers, stream=True) as response:
        response.raise_for_status()
        if response.status_code != HTTPStatus.PARTIAL_CONTENT:
            start = 0
        length = int(response.headers.get("Content-Length", 0))
        with part.open("ab") as file, progress_bar(title, start + length or 1, progress) as advance:
            file.truncate(start)
            stamp.write_text(
                response.headers.get("ETag") or response.headers.get("Last-Modified", "")
            )
            advance(start)
            for chunk in response.iter_content(_CHUNK_BYTES):
                advance(file.write(chunk))
        # Before version 2, urllib3 takes a closed connection for the end of the file.
        if response.raw.tell() < length:
            raise OSError(f"the connection closed after {response.raw.tell()} of {length} bytes")


def listed(url: str) -> dict[str, str]:
    """The address of each entry in a web server's listing of a folder; none if it has no folder."""
    links: list[str] = []

    class Links(HTMLParser):
        def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
            links.extend(value for name, value in attrs if tag == "a" and name == "href" and value)

    with _explained(url):
        response = _get(url)
        if response.status_code == HTTPStatus.NOT_FOUND:
            return {}
        response.raise_for_status()
    Links().feed(response.text)
    entries, folder = {}, unquote(response.url)
    for address in (urljoin(response.url, link) for link in links):
        start, name = unquote(address)[: len(folder)], unquote(address)[len(folder) :].rstrip("/")
        if start.casefold() == folder.casefold() and _PLAIN_NAME.fullmatch(name):
            entries[name] = address
    return entries


@contextmanager
def _explained(url: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"Could not download {url} ({error}). Run the command again: it goes on from here."
        ) from error

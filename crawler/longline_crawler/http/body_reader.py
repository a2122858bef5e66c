"""Taking a body piece by piece, for a request that does more than gather it."""

import math
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import IO, Any

from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.exceptions import StopDownload

from longline_crawler import internals
from longline_crawler.http.head import head_in
from longline_crawler.http.transfer import Transfer


def needs_reader(crawler: Crawler, meta: dict[str, Any]) -> bool:
    return bool(
        "download_truncate" in meta
        or meta.get("body_file")
        or internals.has_receivers(crawler, signals.headers_received)
        or internals.has_receivers(crawler, signals.bytes_received)
    )


def _open_body_file(meta: dict[str, Any]) -> IO[bytes]:
    if meta["body_file"] is not True:
        return Path(meta["body_file"]).open("wb")
    file = NamedTemporaryFile(delete=False)  # noqa: SIM115
    meta["body_file"] = file.name
    return file


class BodyReader:
    """Sends Scrapy's two signals, and writes meta `body_file`. Meta `download_truncate` is a size
    at which to stop reading, without an error."""

    def __init__(self, crawler: Crawler, request: Request, transfer: Transfer) -> None:
        self._crawler, self._request, self._transfer = crawler, request, transfer
        self._file = _open_body_file(request.meta) if request.meta.get("body_file") else None
        self._has_head = False
        self.stop: StopDownload | None = None
        self.error: OSError | None = None
        transfer.write = self._write
        if self._file:
            transfer.reserved = math.inf

    def note_head(self) -> None:
        if not self._has_head and (head := head_in(self._transfer.lines)):
            self._has_head = True
            length = head.content_length if self._request.method != "HEAD" else None
            self._signal(signals.headers_received, headers=head.headers, body_length=length)

    def _write(self, data: bytes) -> bool:
        self.note_head()
        if self.stop:
            return True
        try:
            (self._file.write if self._file else self._transfer.chunks.append)(data)
        except OSError as error:
            self.error = error
            return True
        self._signal(signals.bytes_received, data=data)
        cut = self._request.meta.get("download_truncate")
        return bool(self.stop or (cut and self._transfer.size >= cut))

    def _signal(self, signal: object, **arguments: Any) -> None:
        self.stop = internals.signal_stops(self._crawler, signal, self._request, **arguments)

    def close(self) -> None:
        if self._file:
            self._file.close()

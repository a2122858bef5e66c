"""The records of an export, which is whole unless a partial one was asked for."""

from collections.abc import Iterable, Iterator

from longline.results.readers import ResultBatch
from longline_shared.errors import ResultsExpired


class ExportedRecords:
    """Iterate once. It raises ResultsExpired at the first gap, before the file gets its ending."""

    def __init__(self, crawlid: str, batches: Iterable[ResultBatch], *, is_partial: bool) -> None:
        self._crawlid, self._batches, self._is_partial = crawlid, batches, is_partial
        self.count = self.expired = 0

    def __iter__(self) -> Iterator[bytes]:
        for batch in self._batches:
            self.expired += batch.expired + len(batch.cuts)
            if self.expired and not self._is_partial:
                raise ResultsExpired(self._crawlid, self.expired, is_all=False)
            self.count += len(batch.records)
            try:
                yield from batch.records
            finally:
                batch.records.clear()  # A traceback or a future may hold the batch for long.

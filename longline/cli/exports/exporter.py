"""Reading a crawl's runs and writing their records, as one `longline export` was asked to."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from longline import writers
from longline.client.client import Client
from longline.client.crawl import Crawl
from longline.results.export import ExportedRecords
from longline.results.readers import ResultBatch
from longline.results.synced_folder import RecordFilter
from longline.terminal import note
from longline_shared.errors import LonglineError, ResultsExpired
from longline_shared.protocol.records import ResultStream
from longline_shared.status.run_history import RunSummary


@dataclass
class Exporter:
    """One export's crawl and output. `number` is the run that was asked for, if any."""

    client: Client
    crawlid: str
    spiderid: str | None
    number: int | None
    output: str
    kind: writers.FileKind
    stream: ResultStream
    is_partial: bool

    @cached_property
    def crawl(self) -> Crawl:
        """The run that was asked for, or else the latest."""
        return self.run(self.number)

    def run(self, number: int | None) -> Crawl:
        return self.client.get(self.crawlid, spiderid=self.spiderid, run=number)

    def runs(self, *, after: int) -> list[RunSummary]:
        return self.client.runs(self.crawlid, spiderid=self.spiderid, after=after)

    def put_up_with(self, gap: str, advice: str) -> None:
        if not self.is_partial:
            raise LonglineError(f"{gap} {advice}")
        note(gap)

    def write(
        self, crawls: Iterable[Crawl], is_chosen: RecordFilter | None = None
    ) -> tuple[ExportedRecords, int]:
        """Also returns how many of the records the output holds."""
        batches = (batch for crawl in crawls for batch in self._batches(crawl))
        records = ExportedRecords(self.crawlid, batches, is_partial=self.is_partial)
        try:
            return records, writers.write_target(self.output, filter(is_chosen, records), self.kind)
        except ResultsExpired as error:
            raise LonglineError(f"{error} --partial writes the rest.") from None

    def _batches(self, crawl: Crawl) -> Iterator[ResultBatch]:
        if not crawl.has_finished and not self.is_partial:
            note("The crawl has not finished, so this waits. --partial takes what there is now.")
        return crawl.batches(self.stream, follow=not self.is_partial)

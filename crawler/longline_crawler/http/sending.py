"""What the downloader and the HTTP handler tell each other about one try of a request."""

import math
from dataclasses import dataclass, field

from longline_crawler.byte_budget import Share, Stage
from longline_crawler.http.errors import SendAgain


@dataclass(slots=True)
class Sending:
    """One try. After SendAgain or Overdue, the same request has another."""

    share: Share
    statuses: list[int] = field(default_factory=list)
    """The handler adds the status, whatever becomes of the body."""
    is_resend: bool = False
    has_room: bool = False
    """Its share will hold the largest body that it may get."""
    use_by: float = math.inf
    """On the monotonic clock: when its permit lapses."""
    is_trusted: bool = False
    """Its host may have any address."""

    async def prepare_resend(self, error: SendAgain) -> None:
        self.is_resend = True
        if error.needs:
            await self.share.grow(Stage.DOWNLOAD, error.needs)
            self.has_room = True

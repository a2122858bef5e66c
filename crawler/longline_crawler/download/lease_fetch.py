"""What the downloader keeps for one lease."""

from longline_crawler.download.robots_parser import Rules
from longline_shared.frontier.leases import Permit


class LeaseFetch:
    """The fetch of a lease's own request. Only `Permits` changes it."""

    __slots__ = ("failed_at", "permit", "robots", "was_sent")

    def __init__(self, permit: Permit) -> None:
        self.permit: Permit | None = permit
        """Until the request has used it."""
        self.robots: Rules | None = None
        """The origin's robots.txt, if it has rules."""
        self.was_sent = False
        self.failed_at: float | None = None

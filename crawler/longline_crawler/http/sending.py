"""What the downloader and the HTTP handler tell each other about one try of a request."""

import math
from dataclasses import dataclass, field


@dataclass(slots=True)
class Sending:
    """One try. After SendAgain or Overdue, the same request has another."""

    statuses: list[int] = field(default_factory=list)
    """The handler adds the status, whatever becomes of the body."""
    is_resend: bool = False
    use_by: float = math.inf
    """On the monotonic clock: when its permit lapses."""
    is_trusted: bool = False
    """Its host may have any address."""

"""The queue of `finished` messages for webhooks, which all Redis monitors share."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from longline_shared.frontier.store import HOME, Store

Stage = Literal["first", "again"]
"""Deliveries that have failed wait apart, and so never delay another's first try."""


@dataclass(frozen=True, slots=True)
class WebhookDelivery:
    """One message for one webhook, leased for a try."""

    id: str
    appid: str
    url: str = field(repr=False)
    event: str
    tries: int
    """This one included."""
    age: float
    """Seconds since the crawl finished."""


class EndedTry(NamedTuple):
    """What is to become of a delivery after a try."""

    id: str
    number: int
    pause: float | None
    """Seconds until the next try. None removes the delivery."""


async def claim_deliveries(
    store: Store,
    stage: Stage,
    settled: Sequence[EndedTry],
    *,
    count: int,
    seconds: float,
    busy: Mapping[str, int],
    share: int,
) -> tuple[list[WebhookDelivery], float]:
    """Settle tries, then lease up to `count` deliveries for `seconds`.

    No app gets more than its `share`, less what it has `busy`. Also returns the seconds until more
    are due.
    """
    due = await store.run(
        HOME,
        "monitor/claim_deliveries",
        stage=stage,
        settled=[each._asdict() for each in settled],
        count=count,
        lease=int(seconds * 1000),
        busy=dict(busy),
        share=share,
    )
    leased = [
        WebhookDelivery(
            d["id"], d["appid"], d["url"], d["event"], d["tries"], (due["now"] - d["since"]) / 1000
        )
        for d in due["deliveries"]
    ]
    return leased, due.get("wait", math.inf) / 1000

"""What a batch's commands ask of their crawls' runs, and why one may be refused."""

from pydantic_core import to_json

from longline_shared.frontier.cursors import Opening, Refusal
from longline_shared.frontier.entries import spider_key
from longline_shared.protocol.commands import MAX_WEBHOOKS, CrawlCommand, CrawlKey
from longline_shared.protocol.display import for_display
from longline_shared.protocol.parsing import Seeds, stored_options
from longline_shared.protocol.timing import next_turn
from longline_shared.protocol.tracking import reading_rules
from longline_shared.settings import Settings
from longline_shared.urls import digest

_UNDER_WAY = "a crawl with these ids is under way"
_ADVICE = "Use another crawlid, {}, or wait until the crawl has finished"


def _caps_of(command: CrawlCommand) -> list[str]:
    return [name for name in ("max_pages", "domain_max_pages") if getattr(command, name)]


def dedupe_timeout(command: CrawlCommand, settings: Settings) -> float:
    given = command.dedupe_timeout
    return settings.dupefilter_timeout if given is None else given


def explain(refusal: Refusal, command: CrawlCommand) -> str:
    if refusal == "room":
        return "schedule: Redis is past its high-water mark (REDIS_HIGH_WATER), and cannot keep it"
    other = "without" if command.track else "with"
    if refusal == "mixed":
        return f"track: the crawl has a schedule {other} it. Stop it, or use another crawlid"
    if refusal == "track":
        return f"track: {_UNDER_WAY} {other} it. {_ADVICE.format('send the same `track`')}"
    why = f"{_UNDER_WAY}, and a new cap could drop what it has queued"
    return f"{', '.join(_caps_of(command))}: {why}. {_ADVICE.format('leave the cap out')}"


class Openings:
    """A crawl's commands share one while nothing could refuse some of them alone."""

    def __init__(self, settings: Settings, *, takes_late_caps: bool, turn_of: str | None) -> None:
        self._settings, self._takes_late_caps, self._turn_of = settings, takes_late_caps, turn_of
        self.all: list[Opening] = []
        self._latest: dict[CrawlKey, tuple[object, int]] = {}
        self._last: tuple[CrawlCommand, int] | None = None

    def add(self, position: int, seeds: Seeds, text: bytes) -> int:
        """Returns the index of the command's opening. `text` is the command as it came."""
        command = seeds.command
        if not self._last or self._last[0] is not command:
            self._last = command, self._index_for(position, seeds)
            self._merge(self.all[self._last[1]], command)
        opening = self.all[self._last[1]]
        assert opening.refusable
        opening.refusable = opening.refusable[0], position
        if seeds.seeds:
            opening.has_seeds = True
            if opening.schedule:
                identity = to_json(sorted({str(seed.url) for seed in seeds.seeds}))
                opening.schedule["commands"].append((digest(identity).hex(), text))
        return self._last[1]

    def _index_for(self, position: int, seeds: Seeds) -> int:
        command = seeds.command
        fate = _caps_of(command), command.track, bool(command.schedule)
        if (latest := self._latest.get(command.key)) and latest[0] == fate:
            return latest[1]
        self._latest[command.key] = fate, len(self.all)
        opening = Opening(
            *command.key,
            command=for_display(seeds),
            refusable=(position, position),
            takes_late_caps=self._takes_late_caps,
            rules=reading_rules(command) if command.track else None,
            schedule={"commands": []} if command.schedule and not self._turn_of else None,
            turn_of=self._turn_of,
        )
        self.all.append(opening)
        return len(self.all) - 1

    def _merge(self, opening: Opening, command: CrawlCommand) -> None:
        opening.expires = command.expires * 1000 or opening.expires
        opening.max_pages = opening.max_pages or command.max_pages or 0
        opening.domain_max_pages = opening.domain_max_pages or command.domain_max_pages or 0
        if command.patience is not None:
            opening.patience = command.patience * 1000
        if command.webhook:
            others = [url for url in opening.webhooks if url != command.webhook]
            opening.webhooks = [*others, command.webhook][-MAX_WEBHOOKS:]
        if opening.schedule:
            opening.schedule["timing"] = command.schedule
        if command.args is not None and not opening.job:
            opening.job = {
                "options": stored_options(command),
                "spider": spider_key(command.spiderid),
                "spread": command.spread,
                "remembers": dedupe_timeout(command, self._settings) == 0,
            }

    @property
    def has_schedules(self) -> bool:
        return any(opening.schedule for opening in self.all)

    def set_first_turns(self, now: int) -> None:
        for opening in self.all:
            if schedule := opening.schedule:
                schedule["next"] = next_turn(schedule["timing"], now, now)

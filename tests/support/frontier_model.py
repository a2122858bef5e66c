"""What the frontier should do, said as simply as possible, for the property test."""

from collections import Counter
from dataclasses import dataclass, field

CONCURRENCY = 3


@dataclass(frozen=True)
class Wanted:
    run: str
    origin: str
    path: str
    priority: int
    depth: int

    @property
    def url(self):
        return self.origin + self.path


@dataclass
class ModelRun:
    state: str = "open"
    queue: list = field(default_factory=list)
    seen: set = field(default_factory=set)
    counts: Counter = field(default_factory=Counter)


class Model:
    """Every origin is a domain of its own, and nothing expires."""

    def __init__(self):
        self.runs = {}
        self.leases = {}
        """By token: the worker and what it holds."""
        self.fetching = {}
        """By token: the origin."""
        self.banned = set()

    def admit(self, wanted, *, filtered):
        """Returns whether it was a duplicate."""
        run = self.runs.setdefault(wanted.run, ModelRun())
        if run.state == "closed":
            return False
        if filtered and wanted.url in run.seen:
            return True
        run.seen.add(wanted.url)
        run.queue.append(wanted)
        return False

    def queued(self):
        return [wanted for run in self.runs.values() for wanted in run.queue]

    def available(self):
        busy = Counter(self.fetching.values())
        return [
            wanted
            for run in self.runs.values()
            if run.state == "open"
            for wanted in run.queue
            if busy[wanted.origin] < CONCURRENCY and wanted.origin not in self.banned
        ]

    def lease(self, worker, token, wanted):
        rivals = [other for other in self.available() if other.origin == wanted.origin]
        assert wanted in rivals
        assert wanted.priority == max(other.priority for other in rivals)
        own = [o for o in rivals if (o.run, o.priority) == (wanted.run, wanted.priority)]
        assert wanted == min(own, key=lambda other: other.depth)
        self.hand_over(worker, token, wanted)

    def hand_over(self, worker, token, wanted):
        self.runs[wanted.run].queue.remove(wanted)
        self.leases[token], self.fetching[token] = (worker, wanted), wanted.origin

    def release(self, token):
        self.fetching.pop(token, None)

    def acknowledge(self, token):
        if token in self.leases:
            self.runs[self.leases.pop(token)[1].run].counts["pages"] += 1

    def take_back(self, worker):
        for token, (owner, wanted) in reversed(list(self.leases.items())):
            if owner == worker:
                del self.leases[token]
                self.release(token)
                run = self.runs[wanted.run]
                if run.state == "closed":
                    run.counts["purged"] += 1
                else:
                    run.queue.insert(0, wanted)

    def set_state(self, run_id, state):
        run = self.runs.setdefault(run_id, ModelRun())
        if run.state != "closed":
            run.state = state
        if state == "closed":
            run.counts["purged"] += len(run.queue)
            run.queue.clear()

    def totals(self, run_id):
        run = self.runs.setdefault(run_id, ModelRun())
        in_flight = sum(wanted.run == run_id for _, wanted in self.leases.values())
        return len(run.queue), in_flight, run.counts["pages"], run.counts["purged"]

"""Setting up a crawl on one machine: its files, its private Redis and its workers.

Only light modules are imported here, so that the workers load Scrapy while this process loads
the rest.
"""

import fcntl
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from longline.local.servers.redis import RedisServer
from longline.local.workers import Workers
from longline_shared.errors import LonglineError


@dataclass(frozen=True)
class Plan:
    urls: list[str]
    seed_file: str | None
    options: dict[str, Any]
    """Fields of the crawl command."""
    spider: str
    arguments: dict[str, str]
    settings: dict[str, str]
    workers: int
    state: Path | None
    output: str
    failures: str | None

    @property
    def is_built_in(self) -> bool:
        return self.spider in ("link", "wandering")

    @property
    def files(self) -> list[str]:
        """What the crawl writes; `-` is standard output."""
        return [self.output, self.failures] if self.failures else [self.output]


def run_crawl(plan: Plan) -> int:
    """Returns the exit status."""
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="longline-")))
        try:
            (directory := plan.state or scratch).mkdir(parents=True, exist_ok=True, mode=0o700)
        except OSError as error:
            raise LonglineError(f"Cannot use {plan.state} for --state: {error.strerror}.") from None
        redis = RedisServer(directory / "redis", durable=plan.state is not None, private=True)
        stack.enter_context(redis)
        settings = {
            "LOG_LEVEL": "WARNING",
            "FINISH_GRACE": "0",
            **plan.settings,
            **dict.fromkeys(("KAFKA_HOSTS", "REDIS_SENTINELS", "HEALTH_PORT"), ""),
            "REDIS_URL": redis.url,
            "RESULT_SINK": "file",
            "RESULT_FILE": plan.output,
            "RESULT_FILE_SYNC": str(plan.state is not None),
            "FAILURE_FILE": plan.failures or "",
            "TRUST_SEED_HOSTS": "true",
        }
        # Held until the files have been emptied: a spider may make requests as soon as it opens.
        lock = stack.enter_context((scratch / "output.lock").open("w"))
        fcntl.lockf(lock, fcntl.LOCK_EX)
        environment = {"LONGLINE_OUTPUT_LOCK": lock.name}
        workers = Workers(plan.workers, plan.spider, plan.arguments, settings, environment)
        stack.callback(workers.kill)
        if plan.state is None:
            workers.start()  # With a state, the last workers' leases must be taken back first.

        from longline.local.crawl.run import LocalCrawl

        return LocalCrawl(plan, settings, directory, redis, workers, lock.close).run()

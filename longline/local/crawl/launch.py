"""Setting up a crawl on one machine: its folder, its private Redis and its workers.

Only light modules are imported here, so that the workers load Scrapy while this process loads
the rest.
"""

import fcntl
import os
import tempfile
from contextlib import ExitStack
from pathlib import Path

from longline.local.crawl.plan import Plan
from longline.local.processes.group import ProcessGroup, never, worker_arguments
from longline.local.servers.redis import RedisServer
from longline.local.servers.server import state_folder


def run_crawl(plan: Plan) -> int:
    """Returns the exit status."""
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="longline-")))
        directory = state_folder(plan.state) if plan.state else scratch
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
        environment = {**os.environ, "LONGLINE_OUTPUT_LOCK": lock.name}
        arguments = worker_arguments(plan.spider, plan.arguments, settings)
        workers = ProcessGroup(never)  # The crawl must take their leases back before a restart.
        stack.callback(workers.kill)

        def start_workers() -> None:
            for _ in range(plan.workers):
                workers.start_service(arguments, environment)

        if plan.state is None:
            start_workers()  # With a state, the last workers' leases must be taken back first.

        from longline.local.crawl.run import LocalCrawl

        return LocalCrawl(
            plan, settings, directory, redis, workers, start_workers, lock.close
        ).run()

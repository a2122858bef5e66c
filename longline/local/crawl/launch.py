"""Setting up a crawl on one machine: its folder, its private Redis and its workers.

Only light modules are imported here, so that the workers load Scrapy while this process loads
the rest.
"""

import os
import tempfile
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

from longline.local.crawl.conversion import Conversion
from longline.local.crawl.output import Output, pending_file
from longline.local.crawl.plan import Plan, real_name
from longline.local.crawl.tracked.detection import follows_finished_run, with_tracking_known
from longline.local.processes.group import ProcessGroup, never, worker_arguments
from longline.local.servers.redis import RedisServer
from longline.local.servers.server import state_folder
from longline.writers import KINDS, check, is_stream

_LONGEST_LOG = 100_000
"""Bytes of Redis's log. Each run adds to it."""


def run_crawl(plan: Plan) -> int:
    """Returns the exit status."""
    if plan.is_retry:
        from longline.local.crawl.retry_plan import completed

        plan = completed(plan)
    plan = with_tracking_known(plan)
    check(KINDS[plan.kind])
    plan = replace(plan, output=real_name(plan.output), failures=real_name(plan.failures or ""))
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="longline-")))
        directory = state_folder(plan.state) if plan.state else scratch
        redis = RedisServer(directory / "redis", durable=plan.state is not None, private=True)
        stack.enter_context(redis)
        if redis.log.stat().st_size > _LONGEST_LOG:
            redis.log.write_bytes(b"")
        conversion = None
        if plan.kind != "jsonl" or (plan.is_tracked and not is_stream(plan.output)):
            plan = replace(plan, output=str(Path(plan.output).resolve()))
        if plan.is_tracked:
            plan = replace(plan, spool=str(pending_file(directory)))
        elif plan.kind != "jsonl":
            conversion = stack.enter_context(Conversion(plan, directory))
            plan = replace(plan, spool=str(conversion.records))
        settings = {
            "LOG_LEVEL": "WARNING",
            "FINISH_GRACE": "0",
            **plan.settings,
            **dict.fromkeys(("KAFKA_HOSTS", "REDIS_SENTINELS", "HEALTH_PORT"), ""),
            "REDIS_URL": redis.url,
            "RESULT_SINK": "file",
            "RESULT_FILE": plan.records,
            "RESULT_FILE_SYNC": str(plan.state is not None),
            "FAILURE_FILE": plan.failures or "",
            "TRUST_SEED_HOSTS": "true",
            "CRAWL_RETENTION": "1000000000",  # Until the folder's next crawl takes its place.
        }
        output = stack.enter_context(closing(Output(plan, directory, scratch, conversion)))
        kind = {"LONGLINE_LOCAL_CRAWL": "saved" if plan.state else "once"}
        environment = {**os.environ, **output.environment, **kind}
        arguments = worker_arguments([plan.spider], plan.arguments, settings)
        workers = ProcessGroup(never)  # The crawl must take their leases back before a restart.
        stack.callback(workers.kill)

        def start_workers() -> None:
            for _ in range(plan.workers):
                workers.start_service(arguments, environment)

        if plan.state is None or follows_finished_run(plan):
            plan = replace(plan, starts_early=True)
            start_workers()  # Otherwise the last workers' leases must be taken back first.

        from longline.local.crawl.run import LocalCrawl

        return LocalCrawl(plan, settings, directory, redis, workers, start_workers, output).run()

"""What is checked before a local crawl fetches or overwrites anything."""

from pathlib import Path

from longline.local.crawl import output
from longline.local.crawl.plan import Plan
from longline_shared.actions.base import Actions
from longline_shared.errors import LonglineError, Rejected
from longline_shared.protocol.commands import default_crawl
from longline_shared.protocol.parsing import parse_message

_FLAGS = {"allow_regex": "--allow", "deny_regex": "--deny", "sitemaps": "--sitemaps"}


def check_options(plan: Plan, actions: Actions) -> None:
    ids = default_crawl(plan.spider if plan.is_built_in else "own")
    try:
        parse_message({**ids, **plan.options, "urls": []}, actions)
    except Rejected as error:
        field, _, rule = str(error).partition(": ")
        raise LonglineError(f"{_FLAGS.get(field.partition('[')[0], field)}: {rule}") from None


def check_inputs_are_kept(plan: Plan) -> None:
    _refuse_to_overwrite(plan, plan.seed_file, "the seeds")
    _refuse_to_overwrite(plan, None if plan.is_built_in else plan.spider, "the spider")


def _refuse_to_overwrite(plan: Plan, name: str | None, content: str) -> None:
    written = output.regular_files(*plan.files)
    if any(Path.samefile(read, path) for read in output.regular_files(name) for path in written):
        raise LonglineError(f"{name} holds {content}, and would be overwritten.")

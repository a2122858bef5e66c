"""What must be known of a tracked crawl before its workers start."""

import json
from dataclasses import replace

from longline.inputs.files import read_lines
from longline.inputs.lines import BadLines
from longline.local.crawl.plan import Plan
from longline_shared.errors import LonglineError


def with_tracking_known(plan: Plan) -> Plan:
    """One output cannot hold both pages and changes, so one tracked command makes all tracked."""
    if plan.state and plan.seed_file is not None:
        plan = replace(plan, seed_lines=list(read_lines(plan.seed_file)))
        if not plan.is_tracked and _has_tracked_command(plan.seed_lines or []):
            plan = replace(plan, fields=plan.fields | {"track": True})
    plan.check_repeating(plan.fields)
    if plan.is_afresh and (plan.is_retry or not plan.is_tracked):
        raise LonglineError("--afresh goes with --track, and not with --retry.")
    return plan


def follows_finished_run(plan: Plan) -> bool:
    """Whether a tracked crawl's state has no leases to take back, so workers can start at once.

    It reads the files of `state.py` without that module, which takes long to import.
    """
    if not (plan.state and plan.is_tracked) or plan.is_retry:
        return False
    try:
        finished = json.loads((plan.state / "finished.json").read_bytes())
        is_interrupted = finished["retry"] or (plan.state / "crawl.json").exists()
        return finished["attempt"]["is_tracked"] and not is_interrupted
    except (OSError, ValueError, LookupError, TypeError):
        return False


def _has_tracked_command(lines: list[tuple[int, str]]) -> bool:
    if not any('"track"' in line for _, line in lines):
        return False
    from longline.inputs.reader import read_entries

    entries = read_entries(iter(lines), BadLines(""))
    return any(not isinstance(each, str) and each.fields.get("track") is True for each in entries)

"""Running the spiders of `jobs_project`, and reading what they leave."""

import csv
import json
import subprocess
import sys
from pathlib import Path

from tests.support.cluster import clean_environment
from tests.support.local import json_lines
from tests.support.site import redirect

PROJECT = Path(__file__).parent / "jobs_project"
PAGES = {"/first": "<title>Title</title>", "/moved": redirect("/elsewhere")}
STATS = ("item_scraped_count", "dupefilter/filtered", "scheduler/enqueued", "scheduler/dequeued")


def under_scrapy(out, *runs):
    """Each is a spider's name and its arguments."""
    command = [sys.executable, "plain.py", json.dumps(runs)]
    subprocess.run(command, cwd=PROJECT, env=clean_environment(JOBS_OUT=out), check=True)


def saved(folder, name):
    return json.loads((folder / name).read_text())


def outcome(folder):
    """A job's close reason, signals, stats, feed and the rows that its pipeline has committed."""
    end, feed = saved(folder, "end.json"), saved(folder, "items.json")
    end["stats"] = {name: end["stats"].get(name) for name in STATS}
    return end | {"feed": sorted(item["path"] for item in feed), "rows": saved(folder, "rows.json")}


def paths_in_feeds(folder):
    """Those of the spider `long`: in its tables, and in its batches."""
    tables = [csv.DictReader(path.read_text().splitlines()) for path in folder.glob("*.csv")]
    batches = [json_lines(path.read_bytes()) for path in folder.glob("*.jsonl")]
    return [sorted(int(row["path"]) for rows in kind for row in rows) for kind in (tables, batches)]

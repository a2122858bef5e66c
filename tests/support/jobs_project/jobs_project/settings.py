import os

OUT = os.environ["JOBS_OUT"]
SPIDER_MODULES = ["jobs_project.spiders"]
ITEM_PIPELINES = {"jobs_project.spiders.Committing": 900}
FEEDS = {f"{OUT}/%(tag)s/items.json": {"format": "json", "mode": "overwrite"}}
ROBOTSTXT_OBEY = TELNETCONSOLE_ENABLED = REMOTE_CONTROL_ENABLED = False

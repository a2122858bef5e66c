"""What users of Scrapy Cluster and scrapy-redis are told of their settings, imports and rules."""

import contextlib
import importlib
import sys
from pathlib import Path
from types import ModuleType

import pytest
import scrapy
from scrapy import Spider
from scrapy.crawler import Crawler
from scrapy.settings import Settings as ScrapySettings
from scrapy.settings import default_settings
from structlog.testing import capture_logs

from longline.inputs.rule_yaml import rule_commands
from longline_crawler.project import checks
from longline_shared.actions.plugins import load_actions
from longline_shared.errors import LonglineError
from longline_shared.migration.imports import REPLACEMENTS, explaining_old_imports
from longline_shared.migration.settings import ADVICE, report_leftovers
from longline_shared.settings import Settings

DOCS = Path(__file__).parents[3] / "docs"


def test_no_leftover_is_a_setting_of_longline_or_scrapy():
    assert not ADVICE.keys() & {*Settings.names(), *dir(default_settings)}


def test_the_docs_list_every_leftover_and_old_import():
    text = "".join(path.read_text() for path in DOCS.glob("from-scrapy-*.md"))

    assert [name for name in (*ADVICE, *REPLACEMENTS) if f"`{name}" not in text] == []


@pytest.mark.parametrize(
    ("role", "name", "value", "remedy"),
    [
        ("rest", "FLASK_PORT", "8080", {"REST_PORT": "8080"}),
        ("rest", "KAFKA_PRODUCER_TOPIC", "In", {"KAFKA_INCOMING_TOPIC": "In"}),
        ("crawler", "REDIS_PARAMS", {"password": "p"}, {"REDIS_URL": "redis://:p@h"}),
        (
            "crawler",
            "SCHEDULER_QUEUE_CLASS",
            "scrapy_redis.queue.LifoQueue",
            {"QUEUE_ORDER": "lifo"},
        ),
        (
            "crawler",
            "SCHEDULER_QUEUE_CLASS",
            "scrapy_redis.queue.FifoQueue",
            {"QUEUE_ORDER": "fifo"},
        ),
    ],
)
def test_a_harmful_leftover_only_warns_once_its_replacement_agrees(role, name, value, remedy):
    with pytest.raises(LonglineError, match=f"{name}.*{next(iter(remedy))}"):
        report_leftovers({name: value}, Settings(), role)
    with capture_logs() as logs:
        report_leftovers({name: value}, Settings.parse(remedy), role)
        report_leftovers({name: value}, Settings(), "redis-monitor")

    assert [line["setting"] for line in logs] == [name, name]


@pytest.mark.parametrize(
    ("name", "value", "advice"),
    [
        ("DUPEFILTER_CLASS", "mine.BloomFilter", "REQUEST_FINGERPRINTER_CLASS"),
        ("DUPEFILTER_CLASS", "scrapy_redis.dupefilter.RFPDupeFilter", "across the cluster"),
        ("SCHEDULER", scrapy.Spider, "Longline is the scheduler"),
        ("DOWNLOADER", "mine.Downloader", "DOWNLOAD_HANDLERS"),
        ("TWISTED_REACTOR", None, "asyncio reactor"),
        ("STATS_CLASS", "scrapy_redis.stats.RedisStatsCollector", "`stats` command"),
        ("ITEM_PIPELINES", {"scrapy_redis.pipelines.RedisPipeline": 1}, "RESULT_SINK"),
    ],
)
def test_a_class_that_would_be_ignored_is_refused_once(name, value, advice):
    with pytest.raises(LonglineError, match=f"^{name}.*{advice}[^\n]*$"):
        checks.refuse_foreign_classes(ScrapySettings({name: value}))


def test_a_project_named_crawling_keeps_its_own_classes_and_hears_of_unused_settings():
    pipelines = {"crawling.pipelines.Mine": 1, "crawling.pipelines.KafkaPipeline": None}
    settings = ScrapySettings({"ITEM_PIPELINES": pipelines, "JOBDIR": "job", "SC_LOG_JSON": False})

    with capture_logs() as logs:
        checks.refuse_foreign_classes(settings)
        checks.report_unused_settings(settings, Settings())

    assert [line["setting"] for line in logs] == ["SC_LOG_JSON", "JOBDIR"]


@pytest.mark.parametrize(
    "name", ["ROBOTSTXT_PARSER", "DOWNLOADER_CLIENTCONTEXTFACTORY", "TWISTED_DNS_RESOLVER"]
)
def test_a_part_of_scrapy_that_longline_replaces_is_refused_with_advice(name):
    with pytest.raises(LonglineError, match=f"^{name} is own.Part, but .*(Use|Remove) "):
        checks.refuse_foreign_classes(ScrapySettings({name: "own.Part"}))


def test_a_resident_spider_hears_what_only_a_job_has_and_of_a_feed_that_workers_share():
    feeds = {"one.json": {}, "%(worker)s.json": {}}
    crawler = Crawler(Spider, {"FEEDS": feeds, "CLOSESPIDER_ITEMCOUNT": 5})
    crawler.spider = Spider("own")

    with capture_logs() as logs:
        checks.report_needs_of_a_job(crawler)

    assert sorted(logs[0]["uses"]) == ["CLOSESPIDER_ITEMCOUNT", "FEEDS"]
    assert [line["feed"] for line in logs[1:]] == ["one.json"]


def test_a_spider_built_on_an_installed_scrapy_redis_is_refused():
    base = type("RedisSpider", (scrapy.Spider,), {"__module__": "scrapy_redis.spiders"})

    with pytest.raises(LonglineError, match=r"Mine is a scrapy_redis\.spiders\.RedisSpider"):
        checks.refuse_foreign_spider(type("Mine", (base,), {}))


def import_after_os(line, folder, monkeypatch):
    (folder / "old_module.py").write_text(f"import os\n{line}\n")
    monkeypatch.syspath_prepend(folder)
    with explaining_old_imports():
        importlib.import_module("old_module")


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("from scutils.log_factory import LogFactory", "scutils: use Python's logging"),
        ("from crawling.spiders.redis_spider import RedisSpider", "redis_spider: .*scrapy.Spider"),
        ("from crawling.items import Other, RawResponseItem", "RawResponseItem: yield a dict"),
        ("from crawling.items import (\n    RawResponseItem,\n)", "RawResponseItem: yield a dict"),
        ("from scrapy.conf import settings", "scrapy.conf: .*crawler.settings"),
        ("import scrapy_redis.pipelines as p", "scrapy_redis.pipelines: .*RESULT_SINK"),
        ("from scrapy_redis import get_redis", "scrapy_redis: .*redis.from_url"),
    ],
)
def test_a_failed_import_gives_its_place_and_its_replacement(tmp_path, monkeypatch, line, advice):
    with pytest.raises(LonglineError, match=rf"old_module\.py, line 2: (?s:.*){advice}"):
        import_after_os(line, tmp_path, monkeypatch)


def test_a_project_named_crawling_hears_only_of_the_old_class_that_it_lacks(tmp_path, monkeypatch):
    for name in ("crawling", "crawling.pipelines"):
        monkeypatch.setitem(sys.modules, name, ModuleType(name))

    with pytest.raises(LonglineError) as refusal:
        import_after_os("from crawling.pipelines import KafkaPipeline", tmp_path, monkeypatch)
    with pytest.raises(ImportError, match="Mine"):
        import_after_os("from crawling.pipelines import Mine", tmp_path, monkeypatch)

    (advice,) = str(refusal.value).splitlines()[1:]
    assert advice.endswith("KafkaPipeline: remove it: every item is published.")


def test_any_other_failed_import_is_left_as_it_is():
    with pytest.raises(ModuleNotFoundError), explaining_old_imports():
        importlib.import_module("scutilsx")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("from plugins.base_handler import BaseHandler", r"subclass longline\.Action"),
        ("x = 1", "defines no action"),
        ("def (", "SyntaxError"),
        (
            "import typing, longline\nclass A(longline.Action):\n"
            "    action: typing.Literal['a']\n    def answer(self, cluster): return {}",
            "async def",
        ),
    ],
)
def test_a_plugin_that_cannot_work_is_refused_at_start(tmp_path, source, message):
    (plugin := tmp_path / "plugin.py").write_text(source)

    with pytest.raises(LonglineError, match=message):
        load_actions(Settings.parse({"PLUGINS": str(plugin)}))


def test_a_rule_file_becomes_commands_with_its_domains_as_written():
    text = b"domains:\n  a.test: {window: 60, hits: 30, scale: 0.5}\nblacklist: [no, '10.5']"

    assert rule_commands(text) == [
        {"action": "domain-update", "domain": "a.test", "hits": 30, "window": 60, "scale": 0.5},
        {"action": "blacklist-update", "domain": "no"},
        {"action": "blacklist-update", "domain": "10.5"},
    ]
    assert rule_commands(b"domains: {}\nblacklist:") == []


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"", "must hold"),
        (b"domain: {}", "must hold"),
        (b"blacklist: a.test", "must hold"),
        (b"domains: [", "not valid YAML"),
        (b"\xff\xff", "not valid YAML"),
        (b"domains: {a.test: {hits: 1}}", "a.test: a rule needs"),
        (b"domains: {a.test: fast}", "a.test: a rule needs"),
        (b"domains: {a.test: {hits: 1, window: 0}}", "would lift the limit"),
        (b"domains: {a.test: {hits: 1, window: 1, scael: 0.1}}", "unknown key scael"),
    ],
)
def test_a_bad_rule_file_is_refused_with_the_reason(text, message):
    with pytest.raises(LonglineError, match=message):
        rule_commands(text)


@pytest.mark.parametrize(
    ("name", "value", "is_refused"),
    [
        ("CONCURRENT_REQUESTS_PER_IP", 2, True),
        ("CONCURRENT_REQUESTS_PER_IP", 0, False),
        ("DNSCACHE_ENABLED", False, True),
        ("DNSCACHE_ENABLED", "True", False),
        ("DOWNLOAD_DELAY_JITTER", 0.9, True),
        ("DOWNLOAD_DELAY_JITTER", "0", False),
        ("DNS_TIMEOUT", 5, True),
        ("DNS_TIMEOUT", "60", False),
    ],
)
def test_tuning_that_would_have_no_effect_is_refused(name, value, is_refused):
    refusal = pytest.raises(LonglineError, match=f"{name} has no effect here")

    with refusal if is_refused else contextlib.nullcontext():
        checks.report_unused_settings(ScrapySettings({name: value}), Settings.parse({}))

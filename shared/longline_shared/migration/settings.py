"""Settings that remain from Scrapy Cluster or scrapy-redis, and what takes their place.

One that would make Longline do something else than its user expects stops the process. The others
get a warning.
"""

from collections.abc import Mapping
from typing import Any

import structlog

from longline_shared.errors import LonglineError
from longline_shared.settings import Settings

log = structlog.get_logger(__name__)

_ADVICE = {
    "ZOOKEEPER_HOSTS ZOOKEEPER_ASSIGN_PATH ZOOKEEPER_ID": (
        "rules are kept in Redis; carry yours over with `longline import-rules`"
    ),
    "SC_LOG_JSON": "use LOG_JSON",
    "SC_LOG_LEVEL": "use LOG_LEVEL",
    "LOG_DIR LOG_MAX_BYTES LOG_BACKUPS LOGGER_NAME SC_LOG_DIR SC_LOG_STDOUT SC_LOG_FILE "
    "SC_LOG_MAX_BYTES SC_LOG_BACKUPS SC_LOGGER_NAME FLASK_LOGGING_ENABLED": (
        "logs go to standard error; see LOG_LEVEL and LOG_JSON"
    ),
    "FLASK_PORT": "use REST_PORT",
    "KAFKA_PRODUCER_TOPIC": "use KAFKA_INCOMING_TOPIC",
    "KAFKA_PRODUCER_BATCH_LINGER_MS KAFKA_PRODUCER_BUFFER_BYTES KAFKA_CONN_TIMEOUT "
    "KAFKA_CONSUMER_TIMEOUT KAFKA_CONSUMER_SLEEP_TIME KAFKA_CONSUMER_FETCH_MESSAGE_MAX_BYTES": (
        "the Kafka clients need no tuning"
    ),
    "KAFKA_CONSUMER_COMMIT_INTERVAL_MS KAFKA_CONSUMER_AUTO_COMMIT_ENABLE": (
        "an offset is committed once its command has been applied"
    ),
    "KAFKA_CONSUMER_AUTO_OFFSET_RESET": "a KAFKA_GROUP without offsets starts at the beginning",
    "STATS_CYCLE STATS_TIMES STATS_TOTAL STATS_PLUGINS STATS_STATUS_CODES STATS_RESPONSE_CODES "
    "STATS_DUMP_CRAWL STATS_DUMP_QUEUE STATS_KEY": (
        "everything is always counted; send a `stats` command"
    ),
    "HEARTBEAT_TIMEOUT REDIS_LOCK_EXPIRATION": "use LEASE_TIMEOUT",
    "PLUGIN_DIR SCHEMA_DIR": "name each plugin's file in PLUGINS",
    "RETRY_FAILURES RETRY_FAILURES_MAX": "an action that fails gets a `rejected` reply",
    "SLEEP_TIME SCHEDULER_QUEUE_REFRESH SCHEDULER_QUEUE_TIMEOUT SCHEDULER_QUEUE_TIEOUT "
    "SCHEUDLER_ITEM_RETRIES SCHEDULER_ITEM_RETRIES DAEMON_THREAD_JOIN_TIMEOUT": (
        "new work wakes a service at once"
    ),
    "QUEUE_MODERATED": "fetches are always evenly spaced",
    "SCHEDULER_IP_REFRESH PUBLIC_IP_URL IP_ADDR_REGEX": "use EGRESS_NAME",
    "GLOBAL_PAGE_PER_DOMAIN_LIMIT_TIMEOUT DOMAIN_MAX_PAGE_TIMEOUT": (
        "a cap lasts as long as its crawl is remembered; see DUPEFILTER_TIMEOUT"
    ),
    "SCHEDULER_BACKLOG_BLACKLIST": "a banned domain's requests always wait; use `deny_regex`",
    "SCHEDULER_PERSIST": (
        "queues always persist; DUPEFILTER_TIMEOUT = 0 remembers seen URLs for ever"
    ),
    "SCHEDULER_FLUSH_ON_START": "send a `reset` action",
    "SCHEDULER_IDLE_BEFORE_CLOSE MAX_IDLE_TIME_BEFORE_CLOSE": (
        "a worker stays up; use `longline crawl`, or the signal longline.crawl_finished"
    ),
    "SCHEDULER_QUEUE_CLASS": "use QUEUE_ORDER: priority, fifo or lifo",
    "SCHEDULER_QUEUE_KEY SCHEDULER_DUPEFILTER_KEY SCHEDULER_SERIALIZER": (
        "the queues have their own keys and format, under `longline:`"
    ),
    "REDIS_START_URLS_AS_SET REDIS_START_URLS_AS_ZSET REDIS_START_URLS_BATCH_SIZE": (
        "the key is read whether it is a list, a set or a sorted set"
    ),
    "REDIS_ENCODING REDIS_DECODE_RESPONSES": "entries and items are UTF-8",
    "REDIS_PARAMS": "put the address, the password and TLS in REDIS_URL",
    "REDIS_ITEMS_SERIALIZER": "items are JSON; change them in an item pipeline",
}
ADVICE = {name: advice for names, advice in _ADVICE.items() for name in names.split()}

_ADDRESS_PARAMS = {"url", "host", "port", "db", "username", "password", "ssl", "unix_socket_path"}


def report_leftovers(values: Mapping[str, Any], settings: Settings, role: str) -> None:
    """Warn of each leftover among `values`, or raise LonglineError for a harmful one."""
    found = [name for name in ADVICE if values.get(name) not in (None, "")]
    for name in found:
        if _is_harmful(name, values[name], settings, role):
            raise LonglineError(explain_leftover(name))
    for name in found:
        log.warning("setting_ignored", setting=name, advice=ADVICE[name])


def explain_leftover(name: str) -> str:
    return f"Longline does not read the setting {name}: {ADVICE[name]}."


def _is_harmful(name: str, value: Any, settings: Settings, role: str) -> bool:
    """Whether ignoring it would send data elsewhere, or change what is fetched."""
    text = str(value).lower()
    match role, name:
        case "rest", "FLASK_PORT":
            return text != str(settings.rest_port)
        case "rest", "KAFKA_PRODUCER_TOPIC":
            return str(value) != settings.incoming_topic
        case "kafka-monitor", "KAFKA_CONSUMER_AUTO_OFFSET_RESET":
            return text != "earliest"
        case "crawler", "REDIS_PARAMS":
            return not settings.redis_url and any(key in value for key in _ADDRESS_PARAMS)
        case "crawler", "REDIS_ENCODING":
            return text.replace("-", "") not in ("utf8", "ascii")
        case "crawler", "REDIS_ITEMS_SERIALIZER":
            return True
        case "crawler", "SCHEDULER_QUEUE_CLASS":
            orders = {"lifo": "lifo", "stack": "lifo", "priority": "priority", "": "fifo"}
            return next(orders[word] for word in orders if word in text) != settings.queue_order
    return False

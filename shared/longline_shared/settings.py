"""Every Longline setting, typed. `docs/settings.md` describes them for users."""

import base64
import difflib
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from ipaddress import IPv4Network, IPv6Network, ip_address, ip_network
from typing import Annotated, Any, Literal, Self
from urllib.parse import quote

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from longline_shared.errors import LonglineError
from longline_shared.service.discovery import with_local_cluster


def _split_commas(value: Any) -> Any:
    if isinstance(value, str):
        return [part.strip() for part in value.split(",") if part.strip()]
    return value


def _networks(value: Any) -> Any:
    return [ip_network(network, strict=False) for network in _split_commas(value)]


def _name_servers(servers: tuple[str, ...]) -> tuple[str, ...]:
    for server in servers:
        with_port = re.fullmatch(r"\[(.+)\]:\d+|([\d.]+):\d+", server)
        ip_address(with_port[1] or with_port[2] if with_port else server)
    return servers


def _port(value: Any) -> Any:
    # Kubernetes sets NAME_PORT to tcp://address:port for every service in the namespace.
    return value.rpartition(":")[2] if isinstance(value, str) else value


def _upper(value: Any) -> Any:
    return value.upper() if isinstance(value, str) else value


def signing_key(secret: str) -> bytes:
    """The bytes that a secret in the form of Standard Webhooks stands for. Raises ValueError."""
    text = secret.strip().removeprefix("whsec_").rstrip("=")
    with suppress(ValueError):
        if len(key := base64.b64decode(text + "=" * (-len(text) % 4), validate=True)) >= 24:
            return key
    raise ValueError(
        "it must be `whsec_` and then 24 or more bytes in base64, as from `openssl rand -base64 32`"
    )


def _webhook_secret(secret: str) -> str:
    if secret:
        signing_key(secret)
    return secret


Names = Annotated[tuple[str, ...], BeforeValidator(_split_commas)]
Networks = Annotated[tuple[IPv4Network | IPv6Network, ...], BeforeValidator(_networks)]
Port = Annotated[int, BeforeValidator(_port), Field(ge=0, le=65535)]
Seconds = Annotated[float, Field(ge=0, le=1e9)]
PositiveSeconds = Annotated[float, Field(gt=0, le=1e9)]
Count = Annotated[int, Field(ge=0)]
PositiveCount = Annotated[int, Field(ge=1)]
TopicName = Annotated[str, Field(pattern=r"^[A-Za-z0-9._-]{1,180}$")]
LogLevel = Annotated[
    Literal["DEBUG", "INFO", "WARNING", "ERROR", "CRITICAL"], BeforeValidator(_upper)
]


class Settings(BaseModel):
    """Longline's settings. Each is named as its field is, in capitals. Times are in seconds."""

    model_config = ConfigDict(frozen=True, hide_input_in_errors=True)

    redis_url: str = Field("", repr=False)
    redis_host: str = "localhost"
    redis_port: Port = 6379
    redis_db: Count = 0
    redis_password: str = Field("", repr=False)
    redis_socket_timeout: PositiveSeconds = 10
    redis_sentinels: Names = ()
    redis_sentinel_master: str = "mymaster"
    redis_sentinel_password: str = Field("", repr=False)
    redis_shards: Annotated[int, Field(ge=0, le=256)] = 0
    redis_high_water: Count = 0
    redis_start_urls_key: str = "%(name)s:start_urls"
    redis_items_key: str = "%(spider)s:items"

    kafka_hosts: Names = ("localhost:9092",)
    kafka_group: str = "demo-group"
    kafka_topic_prefix: TopicName = "demo"
    kafka_incoming_topic: TopicName | None = None
    kafka_appid_topics: bool = False
    kafka_base_64_encode: bool = False
    kafka_compression: Literal["gzip", "snappy", "lz4", "zstd"] | None = None
    kafka_partitions: PositiveCount | None = None
    kafka_replication_factor: PositiveCount | None = None
    kafka_producer_max_request_size: Annotated[int, Field(ge=200_000)] | None = None
    kafka_security_protocol: Annotated[
        Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"], BeforeValidator(_upper)
    ] = "PLAINTEXT"
    kafka_ssl_cafile: str | None = None
    kafka_ssl_certfile: str | None = None
    kafka_ssl_keyfile: str | None = None
    kafka_sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] = "PLAIN"
    kafka_sasl_username: str | None = None
    kafka_sasl_password: str | None = Field(None, repr=False)

    result_sink: Literal["kafka", "redis", "file"] | None = None
    result_file: str = "-"
    result_file_sync: bool = False
    failure_file: str | None = None

    queue_hits: Count = 60
    queue_window: Seconds = 60
    queue_order: Literal["priority", "fifo", "lifo"] = "priority"
    domain_concurrency: PositiveCount = 8
    scheduler_type_enabled: bool = False
    scheduler_ip_enabled: bool = False
    egress_name: str = ""
    retry_after_max: Seconds = 3600
    crawl_delay_max: Seconds = 3600
    host_down_after: PositiveSeconds = 900
    robotstxt_cache_time: PositiveSeconds = 3600

    dupefilter_timeout: Seconds = 600
    crawl_retention: Seconds = 604_800
    global_page_per_domain_limit: Count | None = None
    lease_timeout: Annotated[float, Field(ge=1, le=1e6)] = 30
    concurrent_jobs: PositiveCount = 16
    callback_timeout: PositiveSeconds = 600
    finish_grace: Seconds = 1
    more_timeout: PositiveSeconds = 600
    max_links_per_page: PositiveCount = 100_000
    allowed_networks: Networks = ()
    dns_servers: Annotated[Names, AfterValidator(_name_servers)] = ()
    trust_seed_hosts: bool = False

    plugins: Names = ()
    log_level: LogLevel = "INFO"
    log_json: bool = False
    health_host: str = "127.0.0.1"
    health_port: Port | None = None
    rest_host: str = "127.0.0.1"
    rest_port: Port = 5343
    rest_token: str = Field("", repr=False)
    rest_app_tokens: str = Field("", repr=False)
    webhook_secret: Annotated[str, AfterValidator(_webhook_secret)] = Field("", repr=False)
    wait_for_response_time: Seconds = 5
    kafka_feed_timeout: PositiveSeconds = 10

    @classmethod
    def names(cls) -> list[str]:
        return [name.upper() for name in cls.model_fields]

    @classmethod
    def load(cls, overrides: Mapping[str, Any] | None = None) -> Self:
        """Read the environment, then `overrides`. Names that are not Longline's are passed over."""
        return cls.parse({**os.environ, **(overrides or {})})

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        """An empty value means the default, except that an empty KAFKA_HOSTS means no Kafka."""
        values = with_local_cluster(values)
        given = {
            name.lower(): values[name]
            for name in cls.names()
            if values.get(name) is not None and (values[name] != "" or name == "KAFKA_HOSTS")
        }
        try:
            settings = cls(**given)
        except ValidationError as error:
            problem = error.errors()[0]
            name = str(problem["loc"][0]).upper()
            reason = problem["msg"].removeprefix("Value error, ")
            raise LonglineError(f"The setting {name} is not valid: {reason}.") from None
        if settings.scheduler_ip_enabled and not settings.egress_name:
            raise LonglineError(
                "SCHEDULER_IP_ENABLED needs EGRESS_NAME: any name shared by the workers that "
                "leave through the same public address."
            )
        if settings.result_sink == "kafka" and not settings.kafka_hosts:
            raise LonglineError("RESULT_SINK is kafka, but KAFKA_HOSTS is empty.")
        return settings

    @property
    def redis_address(self) -> str:
        """REDIS_URL, or else a URL made of the separate Redis settings."""
        if self.redis_url:
            return self.redis_url
        password = f":{quote(self.redis_password, safe='')}@" if self.redis_password else ""
        return f"redis://{password}{self.redis_host}:{self.redis_port}/{self.redis_db}"

    @property
    def sink(self) -> str:
        return self.result_sink or ("kafka" if self.kafka_hosts else "redis")

    @property
    def incoming_topic(self) -> str:
        return self.kafka_incoming_topic or f"{self.kafka_topic_prefix}.incoming"

    @property
    def overflow_topic(self) -> str:
        return f"{self.kafka_topic_prefix}.overflow"

    @property
    def parts_topic(self) -> str:
        return f"{self.kafka_topic_prefix}.parts"

    def topic(self, stream: str, appid: str = "firehose") -> str:
        """The topic of a stream (`crawled`, `failed` or `outbound`), for all apps or for one."""
        return f"{self.kafka_topic_prefix}.{stream}_{appid}"


def did_you_mean(word: str, choices: Sequence[str]) -> str:
    """A hint to append to a message about an unknown word, or nothing."""
    close = difflib.get_close_matches(word, choices, n=1, cutoff=0.7)
    return f" (did you mean {close[0]}?)" if close else ""


def refuse_unknown_settings(given: Iterable[str], known: Sequence[str], where: str = "") -> None:
    """Raises LonglineError for a name that is not `known`. `where` says for what."""
    for name in sorted(set(given) - set(known)):
        hint = did_you_mean(name.upper(), known)
        raise LonglineError(f"There is no setting {name}{where and f' for {where}'}{hint}.")

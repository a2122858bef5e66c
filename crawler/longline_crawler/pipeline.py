"""The last item pipeline: it hands each item to the sink, with its crawl's ids."""

import contextlib
from pathlib import PurePath
from typing import Any, Self

import orjson
from itemadapter import ItemAdapter, is_item
from pydantic_core import PydanticSerializationError, to_json
from scrapy.crawler import Crawler

from longline_crawler.spiders.page_record import PageItem, Utf8Text
from longline_crawler.worker.instance import Instance
from longline_crawler.worker.lease_state import output_number
from longline_shared.protocol.places import OWNER_HEADER, owner_mark
from longline_shared.protocol.records import Record


def _as_plain(value: Any) -> Any:
    if is_item(value):
        return dict(ItemAdapter(value))
    if isinstance(value, PurePath | Utf8Text):
        return str(value)
    raise TypeError(f"a {type(value).__name__} has no JSON form")


def _text_as_json(value: Any) -> Any:
    if not isinstance(value, Utf8Text):
        raise TypeError
    return value.as_json()


def _encode(record: dict[str, Any], *, is_page: bool) -> bytes:
    if is_page:
        # The quicker encoder knows fewer types, such as integers of any size in `attrs`.
        with contextlib.suppress(orjson.JSONEncodeError):
            return orjson.dumps(record, _text_as_json)
    return to_json(record, fallback=_as_plain, inf_nan_mode="null")


def _shows_ids(record: dict[str, Any], ids: dict[str, Any]) -> bool:
    """An item's own field of the same name wins."""
    return (
        record["record_id"] is ids["record_id"]
        and record["appid"] is ids["appid"]
        and record["crawlid"] is ids["crawlid"]
        and record["spiderid"] is ids["spiderid"]
    )


class PublishingPipeline:
    """Sends items to the sink. It does not wait: their lease ends once the sink has confirmed."""

    def __init__(self, instance: Instance) -> None:
        self._instance = instance

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(Instance.of(crawler))

    def process_item(self, item: Any) -> Any:
        state, number = self._instance.lease_in_hand(), output_number.get()
        options, record_id = state.options.command, state.id.hex()
        if not isinstance(item, PageItem):
            record_id = f"{record_id}-{number}"
        elif state.check:
            record_id = item.get("record_id", record_id)
        ids: dict[str, Any] = {
            "record_id": record_id,
            "appid": options.appid,
            "crawlid": options.crawlid,
            "spiderid": options.spiderid,
            "attrs": options.attrs,
        }
        if options.run:
            ids["run"] = options.run
        try:
            record = ids | (item if isinstance(item, dict) else dict(ItemAdapter(item)))
            value = _encode(record, is_page=isinstance(item, PageItem))
        except (PydanticSerializationError, TypeError, ValueError) as error:
            state.report("unserialisable", f"the item cannot be published: {error}", part=number)
        else:
            headers = None if _shows_ids(record, ids) else [(OWNER_HEADER, owner_mark(options.key))]
            state.writes.publish(
                Record("crawled", value, record_id, options.appid, state.context.spider, headers)
            )
        return item

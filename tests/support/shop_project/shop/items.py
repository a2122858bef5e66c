import dataclasses

import attrs
import pydantic
import scrapy


class Product(scrapy.Item):
    name = scrapy.Field()
    parts = scrapy.Field()


@dataclasses.dataclass
class Offer:
    name: str
    parts: list


@attrs.define
class Review:
    name: str
    parts: list


class Seller(pydantic.BaseModel):
    name: str
    parts: list

"""Options that several subcommands share."""

import math
from typing import TYPE_CHECKING, Annotated, Any

import typer

from longline_shared.errors import LonglineError

if TYPE_CHECKING:
    from longline_shared.settings import Settings

Overrides = Annotated[
    list[str] | None,
    typer.Option("-s", "--set", metavar="KEY=VALUE", help="A setting. Overrides the environment."),
]
SpiderName = Annotated[
    str,
    typer.Option(metavar="FILE_OR_NAME", help="A spider's file, or its name in a Scrapy project."),
]
SpiderNames = Annotated[
    list[str] | None,
    typer.Option(
        "--spider",
        metavar="FILE_OR_NAME",
        help="A spider's file, or its name in a Scrapy project. May be repeated [default: link].",
    ),
]
AllSpiders = Annotated[
    bool, typer.Option("--all-spiders", help="All of this Scrapy project's, and the built-in ones.")
]
SpiderArguments = Annotated[
    list[str] | None, typer.Option("-a", metavar="NAME=VALUE", help="An argument for the spider.")
]
Timeout = Annotated[
    float,
    typer.Option(metavar="SECONDS", min=0.1, max=86_400, help="How long to wait for an answer."),
]


def _refuse_nan(seconds: float | None) -> float | None:
    if seconds is not None and math.isnan(seconds):
        raise typer.BadParameter("nan is not a number of seconds.")
    return seconds


Patience = Annotated[
    float | None,
    typer.Option(
        metavar="SECONDS",
        min=0,
        max=1_000_000_000,
        callback=_refuse_nan,
        help="How long to wait for a site in trouble.",
    ),
]


def spiders_from(names: list[str] | None, is_all: bool) -> list[str] | None:
    """None stands for all."""
    if names and is_all:
        raise LonglineError("Give --spider or --all-spiders, not both.")
    return None if is_all else names or ["link"]


def pairs(given: list[str] | None, flag: str) -> dict[str, str]:
    for text in given or ():
        if "=" not in text:
            raise LonglineError(f"{flag} takes NAME=VALUE, and `{text}` has no equals sign.")
    return dict(text.split("=", 1) for text in given or ())


def fields_from(text: str) -> dict[str, Any]:
    """The value of `--fields`."""
    if text == "{}":
        return {}
    from pydantic_core import from_json

    try:
        value = from_json(text.encode(), allow_inf_nan=False)
    except ValueError:
        value = None
    if not isinstance(value, dict):
        raise LonglineError("""--fields takes a JSON object, like '{"maxdepth": 1}'.""")
    return value


def settings_from(overrides: list[str] | None) -> "Settings":
    """For a subcommand that runs no spider, and so knows every setting that it can be given."""
    from longline_shared.migration.settings import ADVICE, explain_leftover
    from longline_shared.settings import Settings, refuse_unknown_settings

    given = pairs(overrides, "-s")
    for name in given.keys() & ADVICE:
        raise LonglineError(explain_leftover(name))
    refuse_unknown_settings(given, Settings.names(), "this command")
    return Settings.load(given)

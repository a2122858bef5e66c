"""Options that several subcommands share."""

from typing import TYPE_CHECKING, Annotated

import typer

from shared.errors import LonglineError

if TYPE_CHECKING:
    from shared.settings import Settings

Overrides = Annotated[
    list[str] | None,
    typer.Option("-s", "--set", metavar="KEY=VALUE", help="A setting. Overrides the environment."),
]
SpiderName = Annotated[
    str,
    typer.Option(metavar="FILE_OR_NAME", help="A spider's file, or its name in a Scrapy project."),
]
SpiderArguments = Annotated[
    list[str] | None, typer.Option("-a", metavar="NAME=VALUE", help="An argument for the spider.")
]


def pairs(given: list[str] | None, flag: str) -> dict[str, str]:
    for text in given or ():
        if "=" not in text:
            raise LonglineError(f"{flag} takes NAME=VALUE, and `{text}` has no equals sign.")
    return dict(text.split("=", 1) for text in given or ())


def settings_from(overrides: list[str] | None) -> "Settings":
    """For a subcommand that runs no spider, and so knows every setting that it can be given."""
    from shared.leftovers import ADVICE, explain_leftover
    from shared.settings import Settings, did_you_mean

    given = pairs(overrides, "-s")
    for name in given.keys() - Settings.names():
        if name in ADVICE:
            raise LonglineError(explain_leftover(name))
        hint = did_you_mean(name.upper(), Settings.names())
        raise LonglineError(f"There is no setting {name} for this command{hint}.")
    return Settings.load(given)

"""`longline import-rules`: carrying over Scrapy Cluster's throttles and blacklist."""

import secrets
from typing import Annotated

import typer

from longline.cli.options import Overrides, settings_from
from longline_shared.errors import LonglineError


def import_rules(
    file: Annotated[typer.FileBinaryRead, typer.Argument(help="The YAML file; - is stdin.")],
    overrides: Overrides = None,
) -> None:
    """Carry over Scrapy Cluster's throttles and blacklist. All are checked before any is sent."""
    from longline.client.client import Client
    from longline.inputs.rule_yaml import rule_commands
    from longline_shared.errors import Rejected

    with Client(settings=settings_from(overrides)) as client, client.batch() as batch:
        try:
            for command in (commands := rule_commands(file.read())):
                batch.add(command | {"appid": client.appid, "uuid": secrets.token_hex(16)})
        except LonglineError as error:
            place = f"{command['domain']}: " if isinstance(error, Rejected) else ""
            raise LonglineError(f"{file.name}: {place}{error}. Nothing was sent.") from None
        for reply in client.send(batch, wait=True):
            if reply["action"] == "rejected":
                raise LonglineError(f"The cluster refused a rule: {reply['error']}")
    bans = sum(command["action"] == "blacklist-update" for command in commands)
    typer.echo(f"Rate rules imported: {len(commands) - bans}. Bans imported: {bans}.")

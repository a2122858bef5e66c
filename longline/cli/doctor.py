"""`longline doctor`: printing the checks of a cluster."""

import typer

from longline.cli.options import Overrides, Timeout, settings_from
from longline.terminal import printable


def doctor(timeout: Timeout = 15, overrides: Overrides = None) -> None:
    """Check the settings, servers, topics and services, and say what to fix."""
    from longline.cli.doctor_checks import diagnose

    is_well = True
    for level, subject, text in diagnose(settings_from(overrides), timeout):
        print(f"{level:<5} {subject}: {printable(text)}", flush=True)
        is_well &= level != "FAIL"
    raise typer.Exit(0 if is_well else 1)

"""The `longline` command."""

import gc
import os
import signal


def main() -> None:
    gc.set_threshold(100_000)  # Imports make no garbage. A service lowers it once it is ready.
    # An exception in an import may be printed, wrapped or swallowed, and there is nothing to undo.
    if (handler := signal.getsignal(signal.SIGINT)) is signal.default_int_handler:
        signal.signal(signal.SIGINT, lambda *_: os._exit(130))
    from longline.cli.application import run

    signal.signal(signal.SIGINT, handler)
    run()

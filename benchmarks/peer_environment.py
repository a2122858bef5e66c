"""Installs the peers into a virtual environment of their own, in the user's cache."""

import fcntl
import os
import subprocess
import sys
from functools import cache
from pathlib import Path

from longline_shared.errors import LonglineError

_REQUIREMENTS = Path(__file__).parent / "peers" / "requirements.txt"


@cache
def peer_python() -> Path:
    """Return the peers' interpreter, which is the same Python as Longline's."""
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute()
    environment = user_cache / "longline" / "benchmark-peers"
    python, stamp = environment / "bin" / "python", environment / "installed"
    wanted = f"{sys.version}\n{_REQUIREMENTS.read_text()}"
    environment.parent.mkdir(parents=True, exist_ok=True)
    with environment.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (python.exists() and stamp.exists() and stamp.read_text() == wanted):
            print(f"Installing the peers into {environment}", file=sys.stderr)
            _run(sys.executable, "-m", "venv", "--clear", environment)
            _run(python, "-m", "pip", "install", "--quiet", "--requirement", _REQUIREMENTS)
            stamp.write_text(wanted)
    return python


def _run(*command: str | Path) -> None:
    if subprocess.run(command, stdout=sys.stderr, check=False).returncode != 0:
        raise LonglineError("The peers were not installed. `--crawlers longline` needs none.")

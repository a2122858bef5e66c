"""An error in a user's module, told without the frames that led to its import."""

import contextlib
import sysconfig
import traceback
from collections.abc import Iterator
from pathlib import Path

from shared.errors import LonglineError

_ROOT = Path(__file__).resolve().parent.parent
_NOT_THE_USERS = (
    "<frozen ",
    *(f"{sysconfig.get_path(name)}/" for name in ("stdlib", "purelib", "platlib")),
    *(f"{_ROOT / name}/" for name in ("crawler", "shared", "longline")),
)


@contextlib.contextmanager
def showing_only_user_frames() -> Iterator[None]:
    """An error that never passed through the user's code keeps its whole traceback."""
    try:
        yield
    except LonglineError:
        raise
    except Exception as error:
        if isinstance(error, SyntaxError) and error.filename and Path(error.filename).is_file():
            place = f"{error.filename}, line {error.lineno}"
            raise LonglineError(f"{place}: {type(error).__name__}: {error.msg}") from None
        frames = traceback.extract_tb(error.__traceback__)
        if not (own := [f for f in frames if not f.filename.startswith(_NOT_THE_USERS)]):
            raise
        lines = [*traceback.format_list(own), *traceback.format_exception_only(error)]
        raise LonglineError(f"Cannot load the spider:\n{''.join(lines).rstrip()}") from None

"""A corpus in a folder that may hold other people's files, and links to other places."""

import errno
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from longline.terminal import counted
from longline.writers.markdown.corpus import LEFT_OUT, write_corpus
from longline.writers.markdown.front_matter import MARK
from longline_shared.errors import LonglineError

_FOLDER = os.O_RDONLY | os.O_DIRECTORY
_IN_THE_WAY = (errno.EEXIST, errno.ELOOP, errno.ENOTDIR)


def write_folder(records: Iterable[bytes], folder: Path) -> int:
    """If something is in the way of a file, all the others are written before that is raised."""
    blocked, example, has_list = 0, "", False

    def save(name: str, content: Iterable[bytes]) -> None:
        nonlocal blocked, example, has_list
        has_list = name == LEFT_OUT
        *parents, leaf = name.split("/")
        try:
            with _entered(folder, parents) as parent:
                _replace(parent, leaf, content)
        except OSError as error:
            if error.errno not in _IN_THE_WAY:
                raise
            blocked, example = blocked + 1, example or name

    if not folder.is_dir():
        if os.path.lexists(folder):
            raise LonglineError(f"Cannot write to {folder}: it is not a folder.")
        folder.mkdir()
    count = write_corpus(records, save)
    if not has_list:
        with _entered(folder, []) as root, suppress(FileExistsError):
            if _own_mode(root, LEFT_OUT) is not None:
                os.unlink(LEFT_OUT, dir_fd=root)
    if blocked:
        raise LonglineError(
            f"{folder} lacks {counted(blocked, 'file')}, such as {example}: a link, or something "
            "that Longline did not write, is in the way. Move it, or name another folder."
        )
    return count


@contextmanager
def _entered(folder: Path, parents: list[str]) -> Iterator[int]:
    """The descriptor of a folder below this one, which is made if need be. No link is followed."""
    current = os.open(folder, _FOLDER)
    try:
        for name in parents:
            with suppress(FileExistsError):
                os.mkdir(name, dir_fd=current)
            above, current = current, os.open(name, _FOLDER | os.O_NOFOLLOW, dir_fd=current)
            os.close(above)
        yield current
    finally:
        os.close(current)


def _own_mode(parent: int, name: str) -> int | None:
    """The permissions of a corpus's file, or None. Raises FileExistsError for anything else."""
    try:
        mode = os.stat(name, dir_fd=parent, follow_symlinks=False).st_mode
    except FileNotFoundError:
        return None
    if stat.S_ISREG(mode):
        opener = partial(os.open, dir_fd=parent)
        with suppress(PermissionError), open(name, "rb", 0, opener=opener) as file:
            if file.read(len(MARK)) == MARK:
                return stat.S_IMODE(mode)
    raise FileExistsError(errno.EEXIST, name)


def _replace(parent: int, name: str, content: Iterable[bytes]) -> None:
    mode, draft = _own_mode(parent, name), f".{name}.longline"
    with suppress(FileNotFoundError):  # A killed writer leaves one.
        os.unlink(draft, dir_fd=parent)
    try:
        with open(draft, "xb", opener=partial(os.open, mode=0o666, dir_fd=parent)) as file:
            if mode is not None:
                os.fchmod(file.fileno(), mode)
            file.writelines(content)
        os.replace(draft, name, src_dir_fd=parent, dst_dir_fd=parent)
    except BaseException:
        with suppress(OSError):
            os.unlink(draft, dir_fd=parent)
        raise

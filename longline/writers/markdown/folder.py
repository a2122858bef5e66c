"""A corpus in a folder that may hold other people's files, and links to other places."""

import errno
import os
import stat
from collections.abc import Iterable
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

from longline.terminal import counted
from longline.writers.markdown.corpus import LEFT_OUT, write_corpus
from longline.writers.markdown.front_matter import MARK
from longline_shared.errors import LonglineError

_FOLDER = os.O_RDONLY | os.O_DIRECTORY
_NEW_FILE = os.O_WRONLY | os.O_CREAT | os.O_EXCL
_IN_THE_WAY = (errno.EEXIST, errno.ELOOP, errno.ENOTDIR)


def write_folder(records: Iterable[bytes], path: Path) -> int:
    """If something is in the way of a file, all the others are written before that is raised."""
    if not path.is_dir():
        if os.path.lexists(path):
            raise LonglineError(f"Cannot write to {path}: it is not a folder.")
        path.mkdir()
    with closing(_CorpusFolder(path)) as folder:
        count = write_corpus(records, folder.save)
        folder.drop_stale_list()
    if folder.blocked:
        raise LonglineError(
            f"{path} lacks {counted(folder.blocked, 'file')}, such as {folder.example}: a link, or "
            "something that Longline did not write, is in the way. Move it, or name another folder."
        )
    return count


class _CorpusFolder:
    """Reaches each file by descriptors, one folder at a time, so that no link is followed."""

    def __init__(self, path: Path) -> None:
        self._open = [("", os.open(path, _FOLDER))]
        """The folders that lead to the last file, which the next one often shares."""
        self._has_list = False
        self.blocked, self.example = 0, ""

    def save(self, name: str, content: Iterable[bytes]) -> None:
        self._has_list |= name == LEFT_OUT
        *parents, leaf = name.split("/")
        try:
            _replace(self._enter(parents), leaf, content)
        except OSError as error:
            if error.errno not in _IN_THE_WAY:
                raise
            self.blocked, self.example = self.blocked + 1, self.example or name

    def drop_stale_list(self) -> None:
        with suppress(FileExistsError):
            if not self._has_list and _own_mode(root := self._enter([]), LEFT_OUT) is not None:
                os.unlink(LEFT_OUT, dir_fd=root)

    def _enter(self, parents: list[str]) -> int:
        for depth, name in enumerate(parents, 1):
            if depth == len(self._open) or self._open[depth][0] != name:
                self.close(depth)
                above = self._open[-1][1]
                with suppress(FileExistsError):
                    os.mkdir(name, dir_fd=above)
                self._open.append((name, os.open(name, _FOLDER | os.O_NOFOLLOW, dir_fd=above)))
        return self._open[len(parents)][1]

    def close(self, depth: int = 0) -> None:
        while len(self._open) > depth:
            os.close(self._open.pop()[1])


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
    try:
        descriptor = os.open(draft, _NEW_FILE, 0o666, dir_fd=parent)
    except FileExistsError:  # A killed writer has left it.
        os.unlink(draft, dir_fd=parent)
        descriptor = os.open(draft, _NEW_FILE, 0o666, dir_fd=parent)
    try:
        with os.fdopen(descriptor, "wb", 1 << 13) as file:
            if mode is not None:
                os.fchmod(descriptor, mode)
            file.writelines(content)
        os.replace(draft, name, src_dir_fd=parent, dst_dir_fd=parent)
    except BaseException:
        with suppress(OSError):
            os.unlink(draft, dir_fd=parent)
        raise

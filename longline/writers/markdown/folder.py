"""A corpus in a folder that may hold other people's files, and links to other places."""

import errno
import json
import os
import stat
from collections.abc import Container, Iterable, Iterator
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

from longline.terminal import counted
from longline.writers.markdown.corpus import LEFT_OUT, drop_left_out, write_corpus
from longline.writers.markdown.front_matter import read_mark
from longline.writers.markdown.names import page_name
from longline.writers.markdown.page_list import entries_in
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
        count = write_corpus(records, folder)
    if folder.blocked:
        raise LonglineError(
            f"{path} lacks {counted(folder.blocked, 'file')}, such as {folder.example}: a link, or "
            "something that Longline did not write, is in the way. Move it, or name another folder."
        )
    return count


def other_pages(path: Path, known: Container[str]) -> Iterator[str]:
    """The names of the pages' files that are not `known`. A copy under another name is none."""
    root = path.resolve()
    for folder, _, leaves, descriptor in os.fwalk(root):
        place = Path(folder).relative_to(root).as_posix()
        for leaf in leaves:
            if leaf.endswith(".md") and (name := f"{place}/{leaf}") not in known:
                with suppress(FileExistsError, ValueError):
                    if _own_mode(descriptor, leaf) is not None:
                        with _opened(descriptor, leaf) as file:
                            read_mark(file)
                            url = json.loads(file.readline().removeprefix(b"url: "))
                        if page_name(str(url)) == name:
                            yield name


def prune_left_out(path: Path, known: set[str]) -> set[str]:
    """Keep only `known` pages in the list of those that have no file, and return the ones in it."""
    with closing(_CorpusFolder(path)) as folder:
        listed = {name for name, _ in entries_in(folder.earlier_lines(LEFT_OUT))}
        if others := listed - known:
            drop_left_out(others, folder)
    return listed & known


def remove_files(path: Path, names: Iterable[str]) -> None:
    """Those of them that Longline wrote, and the folders that this leaves empty."""
    with closing(_CorpusFolder(path)) as folder:
        for name in names:
            folder.remove(name)


class _CorpusFolder:
    """Reaches each file by descriptors, one folder at a time, so that no link is followed."""

    is_lasting = True

    def __init__(self, path: Path) -> None:
        self._open = [("", os.open(path, _FOLDER))]
        """The folders that lead to the last file, which the next one often shares."""
        self.blocked, self.example = 0, ""

    def add(self, name: str, content: Iterable[bytes]) -> None:
        *parents, leaf = name.split("/")
        try:
            _replace(self._enter(parents, make=True), leaf, content)
        except OSError as error:
            if error.errno not in _IN_THE_WAY:
                raise
            self.blocked, self.example = self.blocked + 1, self.example or name

    def remove(self, name: str) -> None:
        *parents, leaf = name.split("/")
        try:
            if _own_mode(parent := self._enter(parents), leaf) is not None:
                os.unlink(leaf, dir_fd=parent)
            with suppress(FileNotFoundError):
                os.unlink(_draft_of(leaf), dir_fd=parent)
        except OSError as error:
            if error.errno not in (errno.ENOENT, *_IN_THE_WAY):
                raise
        # Also if the file had gone: a killed writer may have got no further than that.
        self.close(len(parents) + 1)
        with suppress(OSError):
            while len(self._open) > 1:
                os.rmdir(self._open[-1][0], dir_fd=self._open[-2][1])
                self.close(len(self._open) - 1)

    def earlier_lines(self, name: str) -> Iterator[bytes]:
        with suppress(FileExistsError):
            if _own_mode(root := self._enter([]), name) is not None:
                with _opened(root, name) as file:
                    yield from (line.rstrip(b"\r\n") + b"\n" for line in file)

    def _enter(self, parents: list[str], *, make: bool = False) -> int:
        for depth, name in enumerate(parents, 1):
            if depth == len(self._open) or self._open[depth][0] != name:
                self.close(depth)
                above = self._open[-1][1]
                if make:
                    with suppress(FileExistsError):
                        os.mkdir(name, dir_fd=above)
                self._open.append((name, os.open(name, _FOLDER | os.O_NOFOLLOW, dir_fd=above)))
        return self._open[len(parents)][1]

    def close(self, depth: int = 0) -> None:
        while len(self._open) > depth:
            os.close(self._open.pop()[1])


def _opened(parent: int, name: str) -> BinaryIO:
    return open(name, "rb", opener=partial(os.open, dir_fd=parent))


def _draft_of(name: str) -> str:
    return f".{name}.longline"


def _own_mode(parent: int, name: str) -> int | None:
    """The permissions of a corpus's file, or None. Raises FileExistsError for anything else."""
    try:
        mode = os.stat(name, dir_fd=parent, follow_symlinks=False).st_mode
    except FileNotFoundError:
        return None
    if stat.S_ISREG(mode):
        with suppress(PermissionError), _opened(parent, name) as file:
            if read_mark(file):
                return stat.S_IMODE(mode)
    raise FileExistsError(errno.EEXIST, name)


def _holds(parent: int, name: str, content: Iterable[bytes]) -> bool:
    with _opened(parent, name) as file:
        return all(file.read(len(piece)) == piece for piece in content) and not file.read(1)


def _replace(parent: int, name: str, content: Iterable[bytes]) -> None:
    mode, draft = _own_mode(parent, name), _draft_of(name)
    if mode is not None and _holds(parent, name, content):
        return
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

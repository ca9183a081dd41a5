"""Finding and opening files, in folders and zip archives alike."""

import hashlib
import os
import re
import stat
import time
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import IO, NamedTuple

MAX_FILE_BYTES = 4 << 30

_CLUTTER = re.compile(
    r"\..*|~\$.*|__MACOSX|@eaDir|Thumbs\.db|desktop\.ini|.*\.(md|rst|mtl)"
    r"|read.?me.*\.txt|(readme|licen[cs]e|copying|notes?|info|about|description|citation|credits|changelog)(\.txt)?",
    re.IGNORECASE,
)


class File(NamedTuple):
    """A file on disk, or a `member` of the zip archive at `path`. Its `key` changes whenever its content may have."""

    path: str
    member: str | None
    size: int
    key: bytes

    @property
    def name(self) -> str:
        return self.path if self.member is None else f"{self.path}/{self.member}"

    @property
    def extension(self) -> str:
        return extension_of(self.member or self.path)

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        if self.member is None:
            with open(self.path, "rb") as stream:
                yield stream
        else:
            with _archive_errors(), _open_archive(self.path, _describe(self.path).key).open(self.member) as stream:
                yield stream

    def read(self) -> bytes:
        if self.size > MAX_FILE_BYTES:
            raise ValueError(f"has {self.size:,} bytes; the limit for one file is {MAX_FILE_BYTES:,}")
        with self.open() as stream:
            return stream.read()


def extension_of(name: str) -> str:
    _, dot, extension = name.rpartition(".")
    return extension.lower() if dot and "/" not in extension else ""


def digest(*parts: object) -> bytes:
    return hashlib.blake2b(repr(parts).encode(), digest_size=16).digest()


def file_at(path: str) -> File:
    """The file at a path. One that cannot be reached fails when it is read, and so is listed with all other faults."""
    try:
        return _describe(path)
    except OSError:
        return File(path, None, 0, digest(path))


def _describe(path: str) -> File:
    status = os.stat(path)
    # A second write within one tick of the file system's clock would leave the times as they are, so let it pass.
    tick = 0.02 if status.st_ctime_ns % 1_000_000_000 else 2.0
    age = time.time() - status.st_ctime
    if -tick < age < tick:
        time.sleep(tick - age)
    # The change time catches copies that restore the modification time, as `cp -p` and `rsync -t` do.
    key = digest(path, status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)
    return File(path, None, status.st_size if stat.S_ISREG(status.st_mode) else 0, key)


Tree = dict[tuple[str, ...], dict[str, File]]
"""Files by their folder, as a path from the root, and then by name; both levels are sorted."""


def list_tree(root: str) -> Tree:
    """What a folder or zip archive holds, without hidden files, READMEs and other clutter."""
    if os.path.isdir(root):
        return dict(_walk(root, (), ()))
    tree: Tree = {}
    for parts, file in sorted((name.replace("\\", "/").split("/"), file) for name, file in list_members(root).items()):
        parts = [part for part in parts if part not in ("", ".")]
        if not any(_is_hidden(part) for part in parts[:-1]) and not _CLUTTER.fullmatch(parts[-1]):
            tree.setdefault(tuple(parts[:-1]), {})[parts[-1]] = file
    return dict(sorted(tree.items()))


def _is_hidden(folder: str) -> bool:
    return folder.startswith(".") or folder in ("__MACOSX", "@eaDir", "__pycache__")


def _walk(
    path: str, parts: tuple[str, ...], above: tuple[str, ...]
) -> Iterator[tuple[tuple[str, ...], dict[str, File]]]:
    real = os.path.realpath(path)
    if real in above:  # A link back to a folder above.
        return
    with os.scandir(path) as scan:
        entries = sorted((entry.name, entry.path, entry.is_dir()) for entry in scan)
    if files := {name: file_at(at) for name, at, is_dir in entries if not is_dir and not _CLUTTER.fullmatch(name)}:
        yield parts, files
    for name, at, is_dir in entries:
        if is_dir and not _is_hidden(name):
            yield from _walk(at, (*parts, name), (*above, real))


def list_members(path: str) -> dict[str, File]:
    key = _describe(path).key
    with blame(path), _archive_errors():
        members = [info for info in _open_archive(path, key).infolist() if not info.filename.endswith(("/", "\\"))]
    return {info.filename: File(path, info.filename, info.file_size, digest(key, info.filename)) for info in members}


@lru_cache(maxsize=1)
def _open_archive(path: str, key: bytes) -> zipfile.ZipFile:
    """Kept open while `key` holds, since reading the directory of a large archive takes longer than most members."""
    try:
        return zipfile.ZipFile(path, metadata_encoding="utf-8")  # macOS writes UTF-8 names without saying so.
    except UnicodeDecodeError:
        return zipfile.ZipFile(path)


def close_archives() -> None:
    _open_archive.cache_clear()


@contextmanager
def _archive_errors() -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise ValueError(f"the archive is truncated or damaged ({error})") from None
    except (NotImplementedError, RuntimeError) as error:  # An unknown compression method, or a password.
        raise ValueError(f"cannot be unpacked ({error})") from None


@contextmanager
def blame(name: str) -> Iterator[None]:
    """Put a file's name ahead of the cause of any fault in reading it."""
    try:
        yield
    except (ValueError, OSError) as error:
        raise ValueError(f"{name}: {getattr(error, 'strerror', None) or error}") from error

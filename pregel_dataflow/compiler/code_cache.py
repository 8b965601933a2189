"""The folder in which object code and whole compilations are kept for later processes.

Whoever can write an entry can run code in this process. So a folder or a file that others can write to is not used.
The cache only saves time, and no problem with it is an error.
"""

from __future__ import annotations

import contextlib
import os
import re
import stat
import uuid
import zlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import platformdirs

MOST_BYTES = 1 << 27
"""Beyond this size, the entries that were used least recently are removed."""
_OUR_NAMES = re.compile("[0-9a-f]{64}|draft-[0-9a-f]{32}")


def read(key: str) -> bytes | None:
    """Returns the entry, or None if there is none that is whole and can be trusted."""
    with (
        contextlib.suppress(OSError, zlib.error),
        _opened_folder() as folder,
        open(key, "rb", opener=partial(_open_in, folder)) as file,
    ):
        _require_trusted(file.fileno())
        with contextlib.suppress(OSError):  # the cache need not be writable
            os.utime(file.fileno())
        return zlib.decompress(file.read())
    return None


def write(key: str, entry: bytes) -> None:
    with contextlib.suppress(OSError):
        _path().mkdir(parents=True, exist_ok=True, mode=0o700)
        with _opened_folder() as folder:
            draft = f"draft-{uuid.uuid4().hex}"
            with open(draft, "xb", opener=partial(_open_in, folder)) as file:
                file.write(zlib.compress(entry, 1))
            os.replace(draft, key, src_dir_fd=folder, dst_dir_fd=folder)
            _trim(folder)


def _trim(folder: int) -> None:
    with os.scandir(folder) as files:
        entries = [(file.stat(), file.name) for file in files if _OUR_NAMES.fullmatch(file.name)]
    size = 0
    for status, name in sorted(entries, key=lambda entry: -entry[0].st_mtime):
        if (size := size + status.st_size) > MOST_BYTES:
            os.unlink(name, dir_fd=folder)


def _path() -> Path:
    return Path(os.environ.get("PREGEL_CACHE_DIR") or platformdirs.user_cache_dir("pregel-dataflow"))


@contextlib.contextmanager
def _opened_folder() -> Iterator[int]:
    """Yields a descriptor of the cache folder. Files are opened through it, so a checked folder cannot be swapped."""
    folder = os.open(_path(), os.O_RDONLY | os.O_DIRECTORY)
    try:
        _require_trusted(folder)
        yield folder
    finally:
        os.close(folder)


def _open_in(folder: int, name: str, flags: int) -> int:
    return os.open(name, flags | os.O_NOFOLLOW, 0o600, dir_fd=folder)


def _require_trusted(descriptor: int) -> None:
    """Raises PermissionError if others can write to the file. Root is trusted, so an image can bring a cache."""
    status = os.fstat(descriptor)
    if status.st_uid not in (os.geteuid(), 0) or status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
        raise PermissionError("others can write here")

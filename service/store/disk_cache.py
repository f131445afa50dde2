"""A bounded, disposable cache of folders of immutable files, shared by the processes of one machine."""

import hashlib
import logging
import os
import secrets
import shutil
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from pydantic import TypeAdapter
from xxhash import xxh3_64

_log = logging.getLogger(__name__)

# Each entry lists its files and their checksums. One without the list, as release 0.1.0 left them, is rebuilt.
_INDEX = ".checksums"
_CHECKSUMS = TypeAdapter(dict[str, str])
_MAX_VERIFIED_FILES = 50_000


def _link_files(source: Path, names: Iterable[str], destination: Path) -> None:
    destination.mkdir()
    for name in names:
        try:
            (destination / name).hardlink_to(source / name)
        except OSError:  # not every file system has hard links
            shutil.copyfile(source / name, destination / name)


class DiskCache:
    """Hands out verified copies of entries, and rebuilds those that are missing or damaged.

    Users get hard links of their own, so an entry may be evicted, or the cache deleted, at any moment.
    """

    def __init__(self, root: Path, limit_bytes: int) -> None:
        self._root = root
        self._limit = limit_bytes
        self._checksums: dict[tuple[str, str, int, int, int], str] = {}

    def fetch(self, key: str, scratch: Path, fill: Callable[[Path], object]) -> Path:
        """A folder in `scratch` with the entry's files. If there is no sound entry, `fill` writes them there."""
        entry, folder = self._root / key, scratch / key
        if folder.exists() or self._link_if_sound(entry, folder):
            return folder
        self._evict(entry)
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        try:
            fill(folder)
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)
            raise
        self.store(key, folder)
        return folder

    def store(self, key: str, folder: Path) -> None:
        """Caches the files of `folder`, which must be in the data directory. Failing to is no error."""
        staged = folder.with_name(secrets.token_hex(8))
        # Nothing is synced: what a power cut spoils fails its checksum.
        with suppress(OSError):
            names = [file.name for file in folder.iterdir()]
            _link_files(folder, names, staged)
            checksums = {name: self._checksum(key, staged / name) for name in names}
            (staged / _INDEX).write_bytes(_CHECKSUMS.dump_json(checksums))
            self._root.mkdir(exist_ok=True)
            staged.rename(self._root / key)
            self._trim()

    def forget(self, prefix: str) -> None:
        """Evicts the entries whose keys start with `prefix`."""
        for entry in self._root.glob(f"{prefix}*"):
            self._evict(entry)

    def _link_if_sound(self, entry: Path, folder: Path) -> bool:
        """Verifies the links rather than the entry, which another process may replace meanwhile."""
        try:
            written = _CHECKSUMS.validate_json((entry / _INDEX).read_bytes())
            _link_files(entry, written, folder)
            os.utime(entry)
            if all(self._checksum(entry.name, folder / name) == expected for name, expected in written.items()):
                return True
        except FileNotFoundError:
            return False
        except (OSError, ValueError):
            pass
        _log.warning("The cache's entry %s is damaged or unreadable, and will be rebuilt.", entry.name)
        return False

    def _checksum(self, key: str, path: Path) -> str:
        """Reads a file once in this process, and again only if it is replaced or its size or time changes."""
        status = path.stat()
        identity = key, path.name, status.st_ino, status.st_size, status.st_mtime_ns
        if (known := self._checksums.get(identity)) is None:
            if len(self._checksums) >= _MAX_VERIFIED_FILES:
                self._checksums.clear()
            with path.open("rb") as file:
                known = hashlib.file_digest(file, xxh3_64).hexdigest()
            self._checksums[identity] = known
        return known

    def _evict(self, entry: Path) -> None:
        # Renaming first frees the key at once, however long the removal takes.
        with suppress(OSError):
            shutil.rmtree(entry.rename(self._root / f"evicted-{secrets.token_hex(8)}"))

    def _trim(self) -> None:
        total = 0
        for entry in sorted(filter(Path.is_dir, self._root.iterdir()), key=lambda entry: -entry.stat().st_mtime):
            size = sum(file.stat().st_size for file in entry.iterdir())
            if total + size > self._limit:
                self._evict(entry)
            else:
                total += size

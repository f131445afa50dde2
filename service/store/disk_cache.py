"""A bounded, disposable cache of folders of immutable files, shared by the processes of one machine."""

import os
import secrets
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path


def _link_files(source: Path, destination: Path) -> None:
    destination.mkdir()
    for file in source.iterdir():
        try:
            (destination / file.name).hardlink_to(file)
        except OSError:  # not every file system has hard links
            shutil.copyfile(file, destination / file.name)


class DiskCache:
    """Users get hard links of their own, so an entry may be evicted, or the cache deleted, at any moment."""

    def __init__(self, root: Path, limit_bytes: int) -> None:
        self._root = root
        self._limit = limit_bytes

    def fetch(self, key: str, scratch: Path, fill: Callable[[Path], object]) -> Path:
        """A folder in `scratch` with the entry's files. If there is no such entry, `fill` writes them there."""
        folder = scratch / key
        if folder.exists():
            return folder
        try:
            _link_files(self._root / key, folder)
            os.utime(self._root / key)  # fails if the entry was evicted halfway through
        except FileNotFoundError:
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            fill(folder)
            self.store(key, folder)
        return folder

    def store(self, key: str, folder: Path) -> None:
        """`folder` must be in the data directory. Failing to cache it is no error."""
        staged = folder.with_name(secrets.token_hex(8))
        with suppress(OSError):
            _link_files(folder, staged)
            for file in staged.iterdir():
                # Else a power cut could leave an entry whose files are the right size and all zeros.
                with file.open("r+b") as opened:
                    os.fsync(opened.fileno())
            self._root.mkdir(exist_ok=True)
            staged.rename(self._root / key)
            self._trim()

    def forget(self, prefix: str) -> None:
        for entry in self._root.glob(f"{prefix}*"):
            self._evict(entry)

    def _evict(self, entry: Path) -> None:
        # Renaming first means that no one sees an entry with only some of its files.
        with suppress(OSError):
            shutil.rmtree(entry.rename(self._root / f"evicted-{secrets.token_hex(8)}"))

    def _trim(self) -> None:
        total = 0
        for entry in sorted(self._root.iterdir(), key=lambda entry: -entry.stat().st_mtime):
            total += sum(file.stat().st_size for file in entry.iterdir())
            if total > self._limit:
                self._evict(entry)

"""A bounded, disposable cache of folders of immutable files, shared by the processes of one machine."""

import os
import secrets
import shutil
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

# Lists an entry's files, so that one which has lost some to an eviction or a cleaner is never taken for whole.
_INDEX = ".index"


def _link_files(source: Path, names: Iterable[str], destination: Path) -> None:
    destination.mkdir()
    for name in names:
        try:
            (destination / name).hardlink_to(source / name)
        except OSError:  # not every file system has hard links
            shutil.copyfile(source / name, destination / name)


class DiskCache:
    """Users get hard links of their own, so an entry may be evicted, or the cache deleted, at any moment."""

    def __init__(self, root: Path, limit_bytes: int) -> None:
        self._root = root
        self._limit = limit_bytes

    def fetch(self, key: str, scratch: Path, fill: Callable[[Path], object]) -> Path:
        """A folder in `scratch` with the entry's files. If there is no such entry, `fill` writes them there."""
        entry, folder = self._root / key, scratch / key
        if folder.exists():
            return folder
        try:
            _link_files(entry, (entry / _INDEX).read_text().splitlines(), folder)
            os.utime(entry)
        except FileNotFoundError:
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
        """`folder` must be in the data directory. Failing to cache it is no error."""
        staged = folder.with_name(secrets.token_hex(8))
        with suppress(OSError):
            names = [file.name for file in folder.iterdir()]
            _link_files(folder, names, staged)
            (staged / _INDEX).write_text("\n".join(names))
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
        # Renaming first frees the key at once, however long the removal takes.
        with suppress(OSError):
            shutil.rmtree(entry.rename(self._root / f"evicted-{secrets.token_hex(8)}"))

    def _trim(self) -> None:
        total = 0
        for entry in sorted(self._root.iterdir(), key=lambda entry: -entry.stat().st_mtime):
            size = sum(file.stat().st_size for file in entry.iterdir())
            if total + size > self._limit:
                self._evict(entry)
            else:
                total += size

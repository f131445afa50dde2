"""A process's folder in the data directory, and the lock by which others can tell that it is alive."""

import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

_FOLDER = "run"


def _data_dir_id(root: Path) -> str:
    """A name that the processes of one data directory share, and no others."""
    with FileLock(root / "site.lock"):
        site = root / "site"
        if not site.exists() or not site.read_text():
            site.write_text(secrets.token_hex(6))
        return site.read_text()


def _lock_of(folder: Path) -> Path:
    return folder.with_suffix(".lock")


def _is_locked(folder: Path) -> bool:
    """Whether the folder's process lives. It never waits; of two who ask at once, one may get a false yes."""
    try:
        with FileLock(_lock_of(folder), timeout=0):
            pass
    except Timeout:
        return True
    _lock_of(folder).unlink(missing_ok=True)
    return False


def is_in_use(data_dir: Path) -> bool:
    """Whether a server or a worker is running on this directory."""
    return any(_is_locked(path) for path in data_dir.glob(f"{_FOLDER}/*") if path.is_dir())


class ProcessDir:
    """This process's folder, locked while it lives. The system drops the lock however the process ends."""

    def __init__(self, data_dir: Path) -> None:
        self._root = data_dir / _FOLDER
        self._root.mkdir(exist_ok=True)
        self._data_dir_id = _data_dir_id(self._root)
        self.id = f"{self._data_dir_id}-{secrets.token_hex(6)}"
        self._folder = self._root / self.id
        # The lock comes first, or another process could tidy the new folder away.
        self._lock = FileLock(_lock_of(self._folder), thread_local=False)
        self._lock.acquire()
        self._folder.mkdir()
        self.tidy()

    def close(self) -> None:
        """Removes the folder and its lock."""
        shutil.rmtree(self._folder, ignore_errors=True)
        self._lock.release()
        _lock_of(self._folder).unlink(missing_ok=True)

    def has_died(self, process_id: str) -> bool:
        """Whether that process is known to have ended. One on another data directory never is: its lock is unseen."""
        is_neighbour = process_id != self.id and process_id.startswith(self._data_dir_id)
        return is_neighbour and not _is_locked(self._root / process_id)

    def tidy(self) -> None:
        """Removes what dead processes left."""
        for folder in self._root.glob(f"{self._data_dir_id}-*"):
            if folder.is_dir() and self.has_died(folder.name):
                shutil.rmtree(folder, ignore_errors=True)

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """A temporary folder, which other processes remove if this one dies."""
        with tempfile.TemporaryDirectory(dir=self._folder, ignore_cleanup_errors=True) as folder:
            yield Path(folder)

"""A process's folder in the data directory, and the lock by which others can tell that it is alive."""

import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout


class Home:
    """The system drops the lock when its holder dies, however it dies, so no one has to wait out a lease."""

    def __init__(self, data_dir: Path) -> None:
        self._root = data_dir / "run"
        self._root.mkdir(exist_ok=True)
        self._door = FileLock(self._root / "door.lock")
        with self._door:
            site = self._root / "site"
            if not site.exists() or not site.read_text():
                site.write_text(secrets.token_hex(6))
            self._site = site.read_text()
            self.id = f"{self._site}-{secrets.token_hex(6)}"
            self._folder = self._root / self.id
            self._folder.mkdir()
            self._lock = FileLock(self._folder / "alive.lock", thread_local=False)
            self._lock.acquire()
        self.tidy()

    def close(self) -> None:
        with self._door:
            self._lock.release()
            shutil.rmtree(self._folder, ignore_errors=True)

    def has_died(self, process_id: str) -> bool:
        """False also for a process that uses another data directory, whose lock cannot be seen from here."""
        if process_id == self.id or not process_id.startswith(self._site):
            return False
        with self._door:
            if not (self._root / process_id).is_dir():
                return True
            try:
                with FileLock(self._root / process_id / "alive.lock", timeout=0):
                    return True
            except Timeout:
                return False

    def tidy(self) -> None:
        """Removes what dead processes left."""
        for folder in self._root.glob(f"{self._site}-*"):
            if self.has_died(folder.name):
                shutil.rmtree(folder, ignore_errors=True)

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(dir=self._folder, ignore_cleanup_errors=True) as folder:
            yield Path(folder)

"""A frame as a folder of files that a unit maps into memory, rather than receives through a pipe."""

import zipfile
from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from algorithms.features.frame import Column, Frame
from algorithms.features.hashing import row_hashes
from algorithms.schema import Label
from service.compute.inputs import InputFiles

FRAME_FORMAT = 1
"""Part of the cache's keys, so that a release which changes these files passes over older ones."""


def write_frame(frame: Frame, folder: Path) -> None:
    """Writes the files that `FrameFiles` opens."""
    np.save(folder / "numbers.npy", frame.numbers)
    np.save(folder / "codes.npy", frame.codes)
    np.save(folder / "hashes.npy", row_hashes(frame, list(frame.columns)))
    with zipfile.ZipFile(folder / "labels.zip", "w") as archive:
        archive.writestr("columns", orjson.dumps(dict(frame.columns)))
        for slot, levels in enumerate(frame.levels):
            archive.writestr(str(slot), orjson.dumps(levels))


@lru_cache(maxsize=4)
def _columns(described: bytes) -> Mapping[str, Column]:
    """A job opens its table several times, and a wide one has thousands of these."""
    return {name: Column(**column) for name, column in orjson.loads(described).items()}


class _Levels(Sequence[Sequence[Label]]):
    """Reads a column's levels when they are first wanted; a text column's are as large as the column."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self._read: dict[int, list[Label]] = {}

    def __len__(self) -> int:
        return len(self._archive.filelist) - 1

    def __getitem__(self, slot: Any) -> Any:
        if slot not in self._read:
            self._read[slot] = orjson.loads(self._archive.read(str(range(len(self))[slot])))
        return self._read[slot]


class FrameFiles(InputFiles):
    """A picklable `Source`: calling it opens the frame that `write_frame` left in the folder."""

    def __call__(self) -> Frame:
        return self._frame

    @cached_property
    def _frame(self) -> Frame:
        """Mapped once, since each new mapping faults in its pages anew."""
        archive = zipfile.ZipFile(self.folder / "labels.zip")
        # Mapped copy-on-write, since kernels take only arrays that are marked as writeable.
        numbers, codes, hashes = (
            np.asarray(np.load(self.folder / f"{name}.npy", mmap_mode="c")) for name in ("numbers", "codes", "hashes")
        )
        return Frame(_columns(archive.read("columns")), numbers, codes, _Levels(archive), hashes=hashes)

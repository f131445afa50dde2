import hashlib
import os
import random
import shutil
import sys
from unittest.mock import Mock

import pytest

from service.store.disk_cache import DiskCache

DATA = random.Random(0).randbytes(100_000)


class SmallCache:
    """A cache with room for two entries of two files, which counts how often it has to fill one."""

    def __init__(self, folder):
        self.folder, self.root, self.fills = folder, folder / "cache", 0
        self.cache = DiskCache(self.root, 4500)

    def fill(self, folder):
        self.fills += 1
        for name in "ab":
            (folder / name).write_bytes(DATA[:1000])

    def fetch(self, key):
        scratch = self.folder / os.urandom(8).hex()
        scratch.mkdir()
        folder = self.cache.fetch(key, scratch, self.fill)
        assert {file.name: file.read_bytes() for file in folder.iterdir()} == dict.fromkeys("ab", DATA[:1000])
        return folder


def test_the_cache_evicts_the_least_recently_used_and_its_users_keep_their_files(tmp_path):
    small = SmallCache(tmp_path)
    _, held = small.fetch("first"), small.fetch("second")
    for age, key in enumerate(["first", "second"]):
        os.utime(small.root / key, (age, age))
    small.fetch("first")
    small.fetch("third")
    assert (small.fills, {entry.name for entry in small.root.iterdir()}) == (3, {"first", "third"})
    assert (held / "a").read_bytes() == DATA[:1000]


def test_an_entry_too_large_for_the_cache_displaces_no_other(tmp_path):
    small = SmallCache(tmp_path)
    small.fetch("small")
    os.utime(small.root / "small", (0, 0))
    small.cache.fetch("large", tmp_path, lambda folder: (folder / "a").write_bytes(DATA))
    assert [entry.name for entry in small.root.iterdir()] == ["small"]


@pytest.mark.parametrize("lose", [lambda root: (root / "key" / "b").unlink(), shutil.rmtree])
def test_the_cache_mends_an_entry_that_lost_files(tmp_path, lose):
    small = SmallCache(tmp_path)
    small.fetch("key")
    lose(small.root)
    small.fetch("key")
    small.fetch("key")
    assert small.fills == 2


@pytest.mark.parametrize("is_restarted", [False, True])
@pytest.mark.parametrize(
    ("name", "content"),
    [("a", DATA[:500]), ("b", DATA[:500] + bytes(500)), (".checksums", b'{"a":'), (".checksums", b"[]")],
    ids=["cut", "zeroed", "cut index", "other index"],
)
def test_the_cache_rebuilds_a_damaged_entry(tmp_path, name, content, is_restarted):
    small = SmallCache(tmp_path)
    small.fetch("key")
    (small.root / "key" / name).write_bytes(content)
    os.utime(small.root / "key" / name, (1, 1))  # the file system's clock may not have moved yet
    if is_restarted:
        small.cache = DiskCache(small.root, 4500)
    small.fetch("key")
    small.fetch("key")
    assert small.fills == 2


def test_the_cache_rebuilds_an_entry_of_the_first_release_which_had_no_checksums(tmp_path):
    small = SmallCache(tmp_path)
    (small.root / "key").mkdir(parents=True)
    for name, content in {"a": DATA[:1000], "b": bytes(1000), ".index": b"a\nb"}.items():
        (small.root / "key" / name).write_bytes(content)
    small.fetch("key")
    small.fetch("key")
    assert small.fills == 1


def test_a_process_reads_a_cached_file_only_once_to_verify_it(tmp_path, monkeypatch):
    SmallCache(tmp_path).fetch("key")
    small, digest = SmallCache(tmp_path), Mock(wraps=hashlib.file_digest)
    monkeypatch.setattr(hashlib, "file_digest", digest)
    small.fetch("key")
    small.fetch("key")
    assert (small.fills, digest.call_count) == (0, 2)


def test_a_fill_that_fails_leaves_nothing_to_be_taken_for_whole(tmp_path):
    small = SmallCache(tmp_path)
    with pytest.raises(SystemExit):
        small.cache.fetch("key", tmp_path, sys.exit)
    assert len(list(small.cache.fetch("key", tmp_path, small.fill).iterdir())) == 2


def test_a_stray_file_does_not_keep_the_cache_from_being_trimmed(tmp_path):
    small = SmallCache(tmp_path)
    for age, key in enumerate(["first", "second"]):
        small.fetch(key)
        os.utime(small.root / key, (age, age))
    (small.root / ".DS_Store").write_bytes(b"")
    small.fetch("third")
    assert {entry.name for entry in small.root.iterdir()} == {".DS_Store", "second", "third"}

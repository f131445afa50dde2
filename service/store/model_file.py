"""The model file: an uncompressed npz of arrays, a JSON manifest and a SHA-256. Nothing in it is pickled."""

import hashlib
import io
import zipfile
from collections.abc import Mapping

import numpy as np
import orjson

from algorithms.numerics.arrays import Array
from algorithms.schema import Json

FORMAT = 2
"""Raise it when a file of this release would be misread by an older one, and extend `models/upgrade.py`."""


def _digest(arrays: Mapping[str, Array]) -> bytes:
    digest = hashlib.sha256()
    for name in sorted(arrays):
        array = arrays[name]
        digest.update(f"{name} {array.dtype.str} {array.shape}".encode())
        digest.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
    return digest.digest()


def dumps(manifest: Json, arrays: Mapping[str, Array]) -> bytes:
    """The file that holds this manifest and these arrays, with the format's number and a checksum."""
    members = {**arrays, "manifest": np.frombuffer(orjson.dumps({"format": FORMAT, **manifest}), np.uint8)}
    file = io.BytesIO()
    np.savez(file, allow_pickle=False, sha256=np.frombuffer(_digest(members), np.uint8), **members)
    return file.getvalue()


def loads(data: bytes) -> tuple[Json, dict[str, Array]]:
    """The manifest and the arrays. Raises `ValueError`, saying why, unless the file is whole."""
    arrays = {}
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            # Members that are compressed, or that overlap, could unpack to any size.
            if sum(member.file_size for member in archive.infolist()) > len(data):
                raise ValueError("it is compressed")
            for member in archive.infolist():
                with archive.open(member) as file:
                    arrays[member.filename.removesuffix(".npy")] = np.lib.format.read_array(file, allow_pickle=False)
        if arrays.pop("sha256").tobytes() != _digest(arrays):
            raise ValueError("its checksum does not match")
        manifest = orjson.loads(arrays.pop("manifest").tobytes())
        if manifest["format"] > FORMAT:
            raise ValueError(
                f"it has format {manifest['format']}, from a newer release of Boundwise, and this one reads formats "
                f"up to {FORMAT}. Upgrade Boundwise"
            )
    except ValueError:
        raise
    except Exception as error:  # zipfile and NumPy have many ways to choke on damage
        raise ValueError("it is cut short, damaged, or not a Boundwise model") from error
    return manifest, arrays

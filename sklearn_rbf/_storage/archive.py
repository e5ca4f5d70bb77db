"""Arrays in an `.npz` file: written whole or not at all, and read without trusting a size."""

import io
import os
import shutil
import zipfile
from pathlib import Path
from typing import IO, Any

import numpy as np

from sklearn_rbf._data import Array


def write_archive(path: str | os.PathLike[str], entries: dict[str, Any]) -> None:
    target = Path(path).resolve()
    # Not tempfile, whose files only their owner may read.
    draft = target.with_name(f".{os.urandom(8).hex()}.part")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            np.savez(file, **entries)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:  # the user has never heard of the draft
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        if draft.exists():
            draft.unlink()


class Archive:
    """Gives each entry once, and takes no more memory for them all than the file's size suggests.

    `np.load` believes an entry's declared shape, and may stop short of its checksum.
    """

    def __init__(self, file: IO[bytes]) -> None:
        self._size, self._zip = file.seek(0, os.SEEK_END), zipfile.ZipFile(file)
        entries = self._zip.infolist()
        if any(entry.compress_type != zipfile.ZIP_STORED for entry in entries):
            raise ValueError("it has compressed entries")
        if sum(entry.compress_size for entry in entries) > self._size:
            raise ValueError("its entries are larger than the file")
        self.unread = {entry.filename.removesuffix(".npy"): entry for entry in entries}

    def pop(self, name: str) -> Array:
        content = self._zip.read(self.unread.pop(name))  # a whole read checks the CRC
        header = io.BytesIO(content)
        np.lib.format.read_magic(header)
        shape, by_column, dtype = np.lib.format.read_array_header_1_0(header)
        if not all(0 <= length <= self._size for length in shape):  # even if another is zero
            raise ValueError(f"{name} declares the shape {shape}")
        values = np.frombuffer(content, dtype, offset=header.tell())
        values = values.reshape(shape, order="F" if by_column else "C")
        return values.astype(dtype.newbyteorder("="))

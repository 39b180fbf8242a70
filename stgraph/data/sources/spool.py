"""Arrays set aside in a temporary file, so that memory need not hold a whole export."""

from tempfile import SpooledTemporaryFile
from typing import NamedTuple

import numpy as np

IN_MEMORY_BYTES = 32 << 20


class Stored(NamedTuple):
    offset: int
    length: int
    dtype: np.dtype


class Spool:
    def __init__(self) -> None:
        self.file, self.size = SpooledTemporaryFile(IN_MEMORY_BYTES), 0  # noqa: SIM115

    def put(self, array: np.ndarray) -> Stored:
        """All arrays are put before any is fetched."""
        stored = Stored(self.size, len(array), array.dtype)
        self.size += self.file.write(np.ascontiguousarray(array).data)
        return stored

    def get(self, parts: list[Stored]) -> np.ndarray:
        """Arrays of one type, end to end."""
        whole, start = np.empty(sum(part.length for part in parts), parts[0].dtype), 0
        for part in parts:
            self.file.seek(part.offset)
            self.file.readinto(whole[start : start + part.length].data.cast("B"))
            start += part.length
        return whole

    def close(self) -> None:
        self.file.close()

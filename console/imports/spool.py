"""A list that lives in a temporary file, so that memory does not grow with the number of rows."""

import pickle
from collections.abc import Iterator
from tempfile import TemporaryFile
from typing import Generic, TypeVar

T = TypeVar("T")
BATCH = 500


class Spool(Generic[T]):
    """Fill it, read it as often as needed, and close it. The file has no name, so only this object can write it."""

    def __init__(self) -> None:
        self._file = TemporaryFile()  # noqa: SIM115
        self._last: list[T] = []
        self._stored = 0

    def append(self, item: T) -> None:
        self._last.append(item)
        if len(self._last) == BATCH:
            pickle.dump(self._last, self._file)
            self._last, self._stored = [], self._stored + 1

    def batches(self) -> Iterator[list[T]]:
        self._file.seek(0)
        for _ in range(self._stored):
            yield pickle.load(self._file)
        if self._last:
            yield self._last

    def close(self) -> None:
        self._file.close()

    def __iter__(self) -> Iterator[T]:
        return (item for batch in self.batches() for item in batch)

    def __len__(self) -> int:
        return self._stored * BATCH + len(self._last)

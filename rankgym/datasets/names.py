"""A catalogue's names, kept in one buffer so that millions of them stay cheap."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import compute as pc


class Names(Sequence[str]):
    """Behaves as a tuple of str, and equals the tuple that holds the same names.

    Args:
        names: Any sequence of str, or an Arrow array of them.
    """

    def __init__(self, names: Any) -> None:
        if isinstance(names, Names):
            names = names.array
        is_arrow = isinstance(names, pa.Array)
        self.array: pa.Array = names.cast(pa.string()) if is_arrow else pa.array(names, pa.string())

    def __len__(self) -> int:
        return len(self.array)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return Names(self.array[index])
        return self.array[index].as_py()

    def __iter__(self) -> Iterator[str]:
        for first in range(0, len(self), 4096):
            yield from self.array[first : first + 4096].to_pylist()

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Names):
            return bool(self.array.equals(other.array))
        return isinstance(other, tuple) and len(other) == len(self) and tuple(self) == other

    def __repr__(self) -> str:
        """Every name, as for a tuple, so that a hash of this text tells catalogues apart."""
        return repr(tuple(self))

    def find(self, names: "Names") -> np.ndarray:
        """The index of each of `names`, or -1."""
        return np.array(pc.index_in(names.array, self.array).fill_null(-1))

    def find_loosely(self, names: "Names") -> np.ndarray:
        """`find`, past what spreadsheets change: case and leading zeros.

        Those count only where they tell two names apart, here or among the `names` sought.
        """
        found = self.find(names)
        if (found < 0).any():
            folded, sought = self._folded(), names._folded()
            if len(folded.array.unique()) == len(self):
                loose = folded.find(sought)
                found = np.where((found < 0) & ~np.isin(loose, found), loose, found)
        return found

    def union(self, others: Sequence["Names"]) -> "Names":
        """These names, then those that only the `others` have."""
        return Names(pa.concat_arrays([each.array for each in (self, *others)]).unique())

    def has_numbers(self) -> bool:
        """Whether any name is a whole number."""
        return bool(pc.any(pc.utf8_is_digit(self.array)).as_py())

    def _folded(self) -> "Names":
        return Names(pc.replace_substring_regex(pc.utf8_lower(self.array), r"^0+(\d+)$", r"\1"))

"""An even sample of a whole stream, of bounded size."""

from dataclasses import dataclass

import numpy as np

from sklearn_rbf._data import Array, Rows, joined

# Multiples of the golden ratio spread evenly over any stretch of a stream, and share no period.
_GOLDEN = (5**0.5 - 1) / 2


@dataclass(frozen=True, eq=False)
class Reservoir:
    """The rows of least key, in its order. A row's place gives its key, so cuts do not matter."""

    rows: Rows
    keys: Array
    n_seen: int

    @classmethod
    def of(cls, rows: Rows, room: int) -> Reservoir:
        return cls(rows.take(slice(0)), np.empty(0), 0).with_rows(rows, room)

    def with_rows(self, rows: Rows, room: int) -> Reservoir:
        n_seen = self.n_seen + len(rows)
        keys = np.r_[self.keys, np.arange(self.n_seen, n_seen) * _GOLDEN % 1]
        kept = np.argsort(keys, kind="stable")[:room]
        return Reservoir(joined(self.rows, rows).take(kept), keys[kept], n_seen)

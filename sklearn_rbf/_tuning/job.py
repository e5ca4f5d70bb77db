"""What a training routine is given, and what it returns."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from sklearn_rbf._data import Array
from sklearn_rbf._network.head import Head
from sklearn_rbf._network.network import RBFNetwork
from sklearn_rbf._tuning.losses import Loss

Step = TypeVar("Step")


@dataclass(frozen=True)
class Job:
    """The loss that automatic choices go by, the seed, and whether to show progress."""

    loss: Loss
    seed: int = 0
    verbose: bool = False

    def rng(self, purpose: str) -> np.random.Generator:
        """A fresh stream for each purpose, so that a skipped search does not change later draws."""
        return np.random.default_rng([self.seed, *purpose.encode()])

    def steps(self, steps: Iterable[Step], label: str) -> Iterable[Step]:
        """The steps of a long loop, behind a progress bar if one is wanted."""
        if not self.verbose:
            return steps
        from tqdm.auto import tqdm

        return tqdm(steps, desc=label)


@dataclass(frozen=True, eq=False)
class Fit:
    """A trained network. The shell shows each entry of `chosen` as an attribute, with a `_`."""

    network: RBFNetwork
    chosen: dict[str, Any] = field(default_factory=dict)
    # Out-of-sample outputs for the first `len(held_out)` prepared rows; NaN where there is none.
    held_out: Array | None = None
    # Set where the outputs are not least-squares scores, so that the usual calibration is wrong.
    head: Head | None = None


def is_auto(value: object) -> bool:
    """Whether a parameter, which may be an array, is "auto"."""
    return isinstance(value, str) and value == "auto"

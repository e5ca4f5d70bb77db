"""One progress bar for a whole fit, with its stage and its latest loss."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from operator import length_hint
from typing import Any

# No rate or time left: the stages' steps are of all sizes.
_LOOK = "{l_bar}{bar}| {n_fmt}/{total_fmt} [{elapsed}{postfix}]"
# The bar belongs to the running fit, and not to its `Job`, which fitted state may hold and pickle.
_bar: ContextVar[Any] = ContextVar("bar", default=None)


@contextmanager
def progress_bar(is_wanted: bool) -> Iterator[None]:
    """Within this block, `tracked` and `show_loss` all write to one bar."""
    if not is_wanted:
        yield
        return
    from tqdm.auto import tqdm

    with tqdm(desc="Fitting", total=1, miniters=0, bar_format=_LOOK) as bar:
        token = _bar.set(bar)
        try:
            yield
            bar.set_description_str("Fitted", refresh=False)
            bar.n = bar.total
        finally:
            _bar.reset(token)


def tracked[Step](steps: Iterable[Step], stage: str) -> Iterator[Step]:
    """The steps of a loop. Each takes the bar back from any loop that ran inside the last one."""
    bar, total = _bar.get(), length_hint(steps)
    for done, step in enumerate(steps):
        if bar is not None:
            if bar.desc != stage:
                bar.last_print_t = 0  # a new stage is shown at once
            bar.desc, bar.total = stage, max(total, done + 1)
            bar.n = bar.last_print_n = done
            bar.update(0)
        yield step


def show_loss(loss: float) -> None:
    if (bar := _bar.get()) is not None:
        bar.set_postfix(loss=loss, refresh=False)
        bar.update(0)

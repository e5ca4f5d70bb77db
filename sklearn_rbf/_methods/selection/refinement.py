"""Swap and drop steps, which undo the early picks that later ones made redundant."""

from collections.abc import Callable, Iterable

from sklearn_rbf._methods.selection.forward import NO_GAIN, add_best
from sklearn_rbf._output.subset.basis import Basis
from sklearn_rbf._output.subset.candidates import Candidates
from sklearn_rbf._output.subset.nested import NestedFits
from sklearn_rbf._tuning.job import Job
from sklearn_rbf._tuning.search import Trial, best_trial

# Swaps choose each centre again given all the others, so they fit the noise more than picks do.
REFINED = 1.5
# A swap must gain this much of one unit's share of the error.
_LEAST_GAIN = 1e-3
# Growing by these factors and dropping back replaces groups of units, which no single swap can.
_OVERSHOOTS = (1.25, 2.0, 1.25, 1.5, 1.25, 1.25)
# A round costs the square of the size, and gains least in large networks: units times rounds.
_EFFORT = 600
# Shrinking goes a little beyond the headroom, since the next round wins some of the error back.
_BOLD_STEP = 0.97
# A round can end worse than it began, so shrinking gives up only after this many in a row.
_SHRINKING_TRIES = 3


def refine(candidates: Candidates, units: list[int], penalty: float, job: Job) -> list[int]:
    """As many units as `units`, with no more penalised error."""
    size = len(units)
    overshoots = _overshoots(size)
    basis = basis_of(candidates, units, penalty, int(max(overshoots) * size) + 1)
    best = _judged(candidates, units, penalty)
    if len(basis) < size or size == len(candidates):
        return units
    for overshoot in job.steps(overshoots, "Refining"):
        grow_and_prune(basis, overshoot, best.loss)
        best = best_trial([best, _judged(candidates, basis.chosen, penalty)])
    if set(basis.chosen) != set(best.detail):
        basis = basis_of(candidates, best.detail, penalty, size)
    for _ in range(len(overshoots) + 1):
        if not swap_units(basis, best.loss):
            break
    return best_trial([best, _judged(candidates, basis.chosen, penalty)]).detail


def fewest_units(
    candidates: Candidates,
    units: list[int],
    penalty: float,
    headroom: Callable[[NestedFits], float],
) -> int:
    """How far swaps and drops can shrink `units` while they have `headroom` for error."""
    fewest, overshoots = len(units), _overshoots(len(units))[:_SHRINKING_TRIES]
    basis = basis_of(candidates, units, penalty, int(max(overshoots) * fewest) + 1)
    error = NestedFits(candidates, units, penalty).penalised_error
    while fewest > 1 and basis.chosen:
        for overshoot in overshoots:
            grow_and_prune(basis, overshoot, error)
            if (spare := headroom(NestedFits(candidates, basis.chosen, penalty))) >= 0:
                break
        else:
            return fewest
        fewest = len(basis)
        while len(basis) > 1 and (weakest := basis.weakest())[1] <= spare:
            basis.drop(weakest[0])
            spare -= weakest[1]
        if headroom(NestedFits(candidates, basis.chosen, penalty)) >= 0:
            fewest = len(basis)
        resize(basis, max(1, min(len(basis) - 1, int(_BOLD_STEP * len(basis)))))
    return fewest


def fewest_as_good(candidates: Candidates, units: list[int], penalty: float) -> int:
    """The fewest refined units with no more penalised error than `units`."""
    error = NestedFits(candidates, units, penalty).penalised_error
    return fewest_units(candidates, units, penalty, lambda fits: error - fits.penalised_error)


def swap_units(basis: Basis, error: float, units: Iterable[int] | None = None) -> int:
    """Replace each unit in turn by a better candidate, if there is one. Counts the swaps."""
    least, swaps = _LEAST_GAIN * error / len(basis) + NO_GAIN, 0
    for unit in list(basis.chosen if units is None else units):
        other, gain = basis.best_swap(unit)
        if gain > least:
            basis.drop(unit)
            basis.add(other)
            swaps += 1
    return swaps


def resize(basis: Basis, size: int) -> None:
    """Add the best candidates, or drop the weakest units, until there are `size`."""
    while len(basis) < size and add_best(basis):
        pass
    while len(basis) > size:
        basis.drop(basis.weakest()[0])


def in_order_of_merit(candidates: Candidates, units: list[int], penalty: float) -> list[int]:
    """The order in which forward selection would add these units."""
    basis = candidates.subset(units).basis(penalty, len(units))
    resize(basis, len(units))
    return list(dict.fromkeys([*(units[place] for place in basis.chosen), *units]))


def basis_of(candidates: Candidates, units: list[int], penalty: float, capacity: int) -> Basis:
    basis = candidates.basis(penalty, capacity)
    basis.start_with(units)
    return basis


def grow_and_prune(basis: Basis, overshoot: float, error: float) -> None:
    """Grow, drop back to the same size, and swap."""
    size = len(basis)
    resize(basis, int(overshoot * size) + 1)
    resize(basis, size)
    swap_units(basis, error)


def _overshoots(size: int) -> tuple[float, ...]:
    return _OVERSHOOTS[: max(1, _EFFORT // size)]


def _judged(candidates: Candidates, units: list[int], penalty: float) -> Trial[list[int]]:
    """A fresh factor decides, so that rounding in the basis never makes a result worse."""
    return Trial(NestedFits(candidates, units, penalty).penalised_error, list(units))

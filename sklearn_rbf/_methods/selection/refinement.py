"""Swap and drop steps, which undo the early picks that later ones made redundant."""

from collections.abc import Callable

from sklearn_rbf._output.subset.basis import Basis
from sklearn_rbf._output.subset.nested import NestedFits
from sklearn_rbf._tuning.job import Job
from sklearn_rbf._tuning.search import Trial, best_trial

# Swaps choose each centre again given all the others, so they fit the noise more than picks do.
REFINED = 1.5
# Growing by these factors and dropping back replaces groups of units, which no single swap can.
_OVERSHOOTS = (1.25, 2.0, 1.25, 1.5, 1.25, 1.25)
# A round costs the square of the size, and gains least in large networks: units times rounds.
_EFFORT = 600
# Shrinking goes a little beyond the headroom, since the next round wins some of the error back.
_BOLD_STEP = 0.97
# A round can end worse than it began, so shrinking gives up only after this many in a row.
_SHRINKING_TRIES = 3


def refine(fits: NestedFits, job: Job) -> NestedFits:
    """As many units, with no more penalised error."""
    size, overshoots = len(fits), _overshoots(len(fits))
    basis, best = fits.basis(int(max(overshoots) * size) + 1), Trial(fits.penalised_error, fits)
    if len(basis) < size or size == len(fits.candidates):
        return fits

    def better() -> Trial[NestedFits]:
        """A fresh factor decides, so that rounding in the basis never makes a result worse."""
        return best_trial([best, Trial((own := fits.of(basis.chosen)).penalised_error, own)])

    for overshoot in job.steps(overshoots, "Refining"):
        _grow_and_prune(basis, overshoot, best.loss)
        best = better()
    if set(basis.chosen) != set(best.detail.units):
        basis = best.detail.basis(size)
    for _ in range(len(overshoots) + 1):
        if not basis.swap(best.loss):
            break
    return better().detail


def fewest_units(fits: NestedFits, headroom: Callable[[NestedFits], float]) -> int:
    """How far swaps and drops can shrink the units while they have `headroom` for error."""
    fewest, overshoots = len(fits), _overshoots(len(fits))[:_SHRINKING_TRIES]
    basis = fits.basis(int(max(overshoots) * fewest) + 1)
    while fewest > 1 and basis.chosen:
        for overshoot in overshoots:
            _grow_and_prune(basis, overshoot, fits.penalised_error)
            if (spare := headroom(fits.of(basis.chosen))) >= 0:
                break
        else:
            return fewest
        fewest = len(basis)
        while len(basis) > 1 and (weakest := basis.weakest())[1] <= spare:
            basis.drop(weakest[0])
            spare -= weakest[1]
        if headroom(fits.of(basis.chosen)) >= 0:
            fewest = len(basis)
        basis.resize(max(1, min(len(basis) - 1, int(_BOLD_STEP * len(basis)))))
    return fewest


def fewest_as_good(fits: NestedFits) -> NestedFits:
    """The fewest first units that have no more penalised error once they are refined."""
    size = fewest_units(fits, lambda own: fits.penalised_error - own.penalised_error)
    return fits.of(fits.units[:size])


def _grow_and_prune(basis: Basis, overshoot: float, error: float) -> None:
    size = len(basis)
    basis.resize(int(overshoot * size) + 1)
    basis.resize(size)
    basis.swap(error)


def _overshoots(size: int) -> tuple[float, ...]:
    return _OVERSHOOTS[: max(1, _EFFORT // size)]

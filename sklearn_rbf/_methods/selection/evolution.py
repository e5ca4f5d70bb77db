"""A genetic search over subsets of the samples and a spread for each unit.

A gene is a row and a rung on a ladder of spreads. Each generation pools the population's genes with
mutants of them, and works out the pool's products once, so that a child costs no pass over the rows
until it is scored.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from sklearn_rbf._compute.kernel import Kernel
from sklearn_rbf._data import Array, Rows
from sklearn_rbf._methods.selection.forward import Stop, held_out, select_forward
from sklearn_rbf._methods.selection.pool import FEW_CANDIDATES, Task
from sklearn_rbf._methods.selection.refinement import (
    basis_of,
    fewest_as_good,
    refine,
    resize,
    swap_units,
)
from sklearn_rbf._methods.selection.trials import Choice, choose
from sklearn_rbf._network.layer import HiddenLayer
from sklearn_rbf._output.subset.candidates import Candidates
from sklearn_rbf._output.subset.nested import NestedFits
from sklearn_rbf._tuning.job import Fit, Job, is_auto
from sklearn_rbf._tuning.search import Trial

# The search costs the square of the size in every generation.
AUTO_UNITS = 300
# The search sees this many rows; the weights are then fitted to all.
_ROWS = 6000
# The centre and the spread of a unit are both fitted, and again in every generation.
_EVOLVED = 2.5
# Fitness is the loss times the size to this power: half the units are worth 1.4% of the loss.
_SIZE_POWER = 0.02
# Spreads run from a quarter of the shared one to four times it, in steps of a quarter octave.
_RUNGS_AN_OCTAVE, _MIDDLE_RUNG = 4, 8
_RUNGS = 2 * _MIDDLE_RUNG + 1
# New genes a generation, for each unit of the fittest network and at least.
_MUTANTS_A_UNIT, _LEAST_MUTANTS = 3, 100
# The pool of all spreads from which the second network of the first generation is selected.
_STRANGER_GENES, _STRANGER_GENES_A_ROW = 1500, 4
_RUNG_JUMP = 2.0  # standard deviation of a mutant's rung
_NEIGHBOURS = 8  # a mutant's centre moves to one of about this many nearest rows
_LOST_SHARE = 0.03  # of a child's genes, removed at random to leave a local optimum
_GAINED_SHARE = 0.3  # of a child's size, the most that is tried out from the pool
_SWAPS = 30  # how many of a child's units may be swapped for better genes from the pool
_SIZE_JUMP = 0.08  # standard deviation of the logarithm of a child's size
# The search ends after this many generations that together gain less than this share.
_PATIENCE, _LEAST_GAIN = 4, 5e-3

Member = Trial[Array]  # fitness, and the genes


def train_evolution(
    rows: Rows,
    job: Job,
    *,
    kernel: Kernel,
    metric: Any,
    spread: Any,
    alpha: Any,
    max_centers: Any,
    population_size: int,
    max_iter: int,
    hold_out: bool,
) -> Fit:
    task = Task(rows, job, kernel, *rows.y_moments)
    stop = Stop(AUTO_UNITS if is_auto(max_centers) else max_centers, validated=True)
    choice = choose(task, stop, metric=metric, spread=spread, alpha=alpha, refined=True)
    n_rows = min(len(rows), max(_ROWS, 4 * stop.max_units))
    sample = task.sample(n_rows, n_rows * _LEAST_MUTANTS * _PATIENCE)
    search = _Search(sample, choice, stop.max_units, job.rng("evolution"))
    population, curve = [search.founder(stop, shrink=is_auto(max_centers))], []
    if is_auto(max_centers):  # a search that is free to grow spends its new units on the noise
        search = replace(search, max_units=len(population[0].detail))
    population.append(search.stranger(len(population[0].detail)))
    population = _fittest_first(population)
    for _ in job.steps(range(max_iter), "Generations"):
        population = search.next_generation(population, population_size)
        curve.append(population[0].loss)
        if len(curve) > _PATIENCE and curve[-1] >= (1 - _LEAST_GAIN) * curve[-1 - _PATIENCE]:
            break
    fits = task.fit_all(search.layer(population[0].detail), choice.alpha)
    chosen = choice.shown(task) | {"n_iter": len(curve), "loss_curve": np.array(curve)}
    return Fit(task.network(fits), chosen, held_out(task, fits, _EVOLVED) if hold_out else None)


def _fittest_first(members: Iterable[Member]) -> list[Member]:
    """Equally fit networks keep their order, whatever the rounding."""
    return sorted(members, key=lambda member: float(f"{member.loss:.5e}"))


@dataclass(frozen=True, eq=False)
class _Search:
    task: Task
    choice: Choice
    max_units: int
    rng: np.random.Generator

    @property
    def penalty(self) -> float:
        return self.choice.alpha / self.task.total_weight

    def layer(self, genes: Array) -> HiddenLayer:
        row, rung = np.divmod(genes, _RUNGS)
        spreads = self.choice.spread * 2 ** ((rung - _MIDDLE_RUNG) / _RUNGS_AN_OCTAVE)
        return HiddenLayer(self.choice.input_map, self.task.kernel, self.task.rows.X[row], spreads)

    def founder(self, stop: Stop, *, shrink: bool) -> Member:
        """The network of refined orthogonal least squares."""
        task, count = self.task, max(FEW_CANDIDATES // 2, 2 * stop.max_units)
        layer = task.layer(self.choice.input_map, self.choice.spread, count)
        candidates = task.candidates(layer, self.penalty)
        units = select_forward(task, candidates, self.penalty, stop, task.job.loss)
        if shrink:
            units = units[: fewest_as_good(candidates, units, self.penalty)]
        units = refine(candidates, units, self.penalty, task.job)
        return self._scored(candidates, np.arange(len(layer)) * _RUNGS + _MIDDLE_RUNG, units)

    def stranger(self, size: int) -> Member:
        """A refined network from genes of all spreads, which owes nothing to the founder."""
        n_rows = len(self.task.rows)
        count = min(_STRANGER_GENES, _STRANGER_GENES_A_ROW * n_rows) + size
        pool = np.unique(self._genes(np.arange(count) % n_rows, _MIDDLE_RUNG - 1, 2 * _RUNG_JUMP))
        candidates = self.task.candidates(self.layer(pool), self.penalty)
        units = select_forward(self.task, candidates, self.penalty, Stop(size), self.task.job.loss)
        units = refine(candidates, units, self.penalty, self.task.job)
        return self._scored(candidates, pool, units)

    def next_generation(self, population: list[Member], size: int) -> list[Member]:
        """The fittest distinct networks among the parents and as many children, best first."""
        inherited = np.concatenate([member.detail for member in population])
        pool = np.union1d(inherited, self._mutants(inherited, len(population[0].detail)))
        candidates = self.task.candidates(self.layer(pool), self.penalty)
        members = {member.detail.tobytes(): member for member in population}
        for _ in range(size):
            # Each parent wins a tournament of two, in a population that is sorted by fitness.
            winners = self.rng.integers(len(population), size=(2, 2)).min(axis=1)
            mother, father = (pool.searchsorted(population[place].detail) for place in winners)
            units = self._child(candidates, mother, father)
            if (key := pool[units].tobytes()) not in members:
                members[key] = self._scored(candidates, pool, units)
        return _fittest_first(members.values())[:size]

    def _mutants(self, genes: Array, n_units: int) -> Array:
        """A third change their spread, a third also move nearby, and a third go anywhere."""
        rng, rows = self.rng, self.task.rows
        count = max(_LEAST_MUTANTS, _MUTANTS_A_UNIT * n_units)
        row, rung = np.divmod(rng.choice(genes, count), _RUNGS)
        near, far = slice(0, None, 3), slice(1, None, 3)
        row[near] = self._neighbours(row[near])
        row[far] = rng.integers(len(rows), size=len(row[far]))
        return self._genes(row, rung, _RUNG_JUMP)

    def _genes(self, row: Array, rung: Array | int, jump: float) -> Array:
        """Genes for the rows, on random rungs around those given."""
        if self.task.kernel.formula.power:  # the kernel has no width
            return row * _RUNGS + _MIDDLE_RUNG
        rung = np.rint(self.rng.normal(rung, jump, len(row))).astype(int)
        return row * _RUNGS + rung.clip(0, _RUNGS - 1)

    def _neighbours(self, places: Array) -> Array:
        """For each row, the nearest of a random share of the rows."""
        Z = self.task.mapped(self.choice.input_map)
        others = self.rng.permutation(len(Z))[: len(Z) // _NEIGHBOURS + 1]
        distance = cdist(Z[places], Z[others])
        # Grids are full of ties, which go to the first whatever the rounding.
        return others[(distance <= distance.min(axis=1, keepdims=True) * (1 + 1e-6)).argmax(axis=1)]

    def _child(self, candidates: Candidates, mother: Array, father: Array) -> list[int]:
        """Unite two parents, lose and gain some genes, and keep those that do the most."""
        rng, units = self.rng, np.union1d(mother, father)
        size = round(len(mother) * np.exp(rng.normal(0, _SIZE_JUMP)) + rng.uniform(-0.7, 0.7))
        size = min(max(size, 1), self.max_units)
        kept = units[rng.random(len(units)) > _LOST_SHARE].tolist() or [int(units[0])]
        room = max(len(kept), size) + 1 + int(rng.random() * _GAINED_SHARE * size)
        basis = basis_of(candidates, kept, self.penalty, room)
        resize(basis, room)
        resize(basis, size)
        if basis.chosen:
            swap_units(basis, 0.0, rng.permutation(basis.chosen)[:_SWAPS].tolist())
        return sorted(basis.chosen) or kept[:1]

    def _scored(self, candidates: Candidates, pool: Array, units: list[int]) -> Member:
        outputs = held_out(self.task, NestedFits(candidates, units, self.penalty), _EVOLVED)
        loss = self.task.job.loss(self.task.rows.head(len(outputs)), outputs)
        return Trial(loss * len(units) ** _SIZE_POWER, np.sort(pool[units]))

"""A genetic search over subsets of the samples and a spread for each unit.

A gene is a row and a rung on a ladder of spreads. Each generation pools the population's genes with
mutants of them, and works out the pool's products once, so that a child costs no pass over the rows
until it is scored.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.spatial.distance import cdist

from sklearn_rbf._data import Array, Rows
from sklearn_rbf._methods.selection.forward import (
    Selection,
    Stop,
    held_out_of_picks,
    select_forward,
)
from sklearn_rbf._methods.selection.orthogonal import fewest_as_good, refine
from sklearn_rbf._methods.selection.trials import choose_setting
from sklearn_rbf._network import HiddenLayer
from sklearn_rbf._output.subset.candidates import FEW_CANDIDATES
from sklearn_rbf._output.subset.nested import NestedFits
from sklearn_rbf._tuning import budget
from sklearn_rbf._tuning.job import Chosen, Fit, Job
from sklearn_rbf._tuning.request import Request, Setting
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
_RUNG_JUMP = 2.0  # standard deviation of a mutant's rung
_NEIGHBOURS = 8  # a mutant's centre moves to one of about this many nearest rows
_LOST_SHARE = 0.03  # of a child's genes, removed at random to leave a local optimum
_GAINED_SHARE = 0.3  # of a child's size, the most that is tried out from the pool
_SWAPS = 30  # how many of a child's units may be swapped for better genes from the pool
_SIZE_JUMP = 0.08  # standard deviation of the logarithm of a child's size
# The search ends after this many generations that together gain no more than chance.
_PATIENCE = 4

Individual = Trial[Array]  # fitness, and the genes


def fit_evolution(rows: Rows, request: Request, job: Job) -> Fit:
    task, is_sized = Selection(rows, job, *rows.y_moments), request.max_centers is not None
    stop = Stop(request.max_centers or AUTO_UNITS, validated=True)
    setting = choose_setting(task, request, stop)
    sample = replace(task, job=job.quiet).sample(max(_ROWS, 4 * stop.max_units))
    search = _Breeder(sample, setting, stop.max_units, not request.spans_data, job.rng("evolution"))
    population, curve = [search.founder(stop, shrink=not is_sized)], []
    if not is_sized:  # a search that is free to grow spends its new units on the noise
        search = replace(search, max_units=len(population[0].detail))
    population = sorted([*population, search.stranger(len(population[0].detail))], key=_fitness)
    for _ in job.steps(range(request.max_iter or 1), "Generations"):
        population = search.next_generation(population, request.population_size)
        curve.append(population[0].loss)
        if len(curve) > _PATIENCE and curve[-1] >= (1 - budget.CHANCE) * curve[-1 - _PATIENCE]:
            break
    fits = task.fit_all(search.layer(population[0].detail), setting.alpha)
    chosen: Chosen = {"spread": setting.spread, "alpha": setting.alpha}
    chosen |= {"n_iter": len(curve), "loss_curve": np.array(curve)}
    held_out = partial(held_out_of_picks, task, setting, fits, _EVOLVED)
    return Fit(task.network(fits), chosen, held_out)


def _fitness(individual: Individual) -> float:
    return float(f"{individual.loss:.5e}")  # so that rounding does not reorder equally fit networks


@dataclass(frozen=True, eq=False)
class _Breeder:
    task: Selection
    setting: Setting
    max_units: int
    varies_spreads: bool
    rng: np.random.Generator

    def layer(self, genes: Array) -> HiddenLayer:
        row, rung = np.divmod(genes, _RUNGS)
        spreads = self.setting.spread * 2 ** ((rung - _MIDDLE_RUNG) / _RUNGS_AN_OCTAVE)
        return replace(self.setting.layer(self.task.rows.X[row]), spreads=spreads)

    def founder(self, stop: Stop, *, shrink: bool) -> Individual:
        """The network of refined orthogonal least squares."""
        layer = self.setting.layer(self.task.rows.X[: max(FEW_CANDIDATES // 2, 2 * stop.max_units)])
        fits = select_forward(self.task, self.task.pool(layer, self.setting.alpha), stop)
        fits = refine(fewest_as_good(fits) if shrink else fits, self.task.job)
        return self._scored(fits, np.arange(len(layer)) * _RUNGS + _MIDDLE_RUNG)

    def stranger(self, size: int) -> Individual:
        """A refined network from genes of all spreads, which owes nothing to the founder."""
        n_rows = len(self.task.rows)
        row = np.arange(min(FEW_CANDIDATES * 3 // 4, 4 * n_rows) + size) % n_rows
        genes = np.unique(self._genes(row, _MIDDLE_RUNG - 1, 2 * _RUNG_JUMP))
        pool = self.task.pool(self.layer(genes), self.setting.alpha)
        fits = select_forward(self.task, pool, Stop(size))
        return self._scored(refine(fits, self.task.job), genes)

    def next_generation(self, population: list[Individual], size: int) -> list[Individual]:
        """The fittest distinct networks among the parents and as many children, best first."""
        inherited = np.concatenate([member.detail for member in population])
        genes = np.union1d(inherited, self._mutants(inherited, len(population[0].detail)))
        pool = self.task.pool(self.layer(genes), self.setting.alpha)
        members = {member.detail.tobytes(): member for member in population}
        for _ in range(size):
            # Each parent wins a tournament of two, in a population that is sorted by fitness.
            winners = self.rng.integers(len(population), size=(2, 2)).min(axis=1)
            mother, father = (genes.searchsorted(population[place].detail) for place in winners)
            units = self._child(pool, mother, father)
            if (key := genes[units].tobytes()) not in members:
                members[key] = self._scored(pool.of(units), genes)
        return sorted(members.values(), key=_fitness)[:size]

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
        rung = self.rng.normal(rung, jump, len(row)) if self.varies_spreads else _MIDDLE_RUNG
        return row * _RUNGS + np.rint(rung).astype(int).clip(0, _RUNGS - 1)

    def _neighbours(self, places: Array) -> Array:
        """For each row, the nearest of a random share of the rows."""
        Z = self.task.mapped(self.setting.input_map)
        others = self.rng.permutation(len(Z))[: len(Z) // _NEIGHBOURS + 1]
        distance = cdist(Z[places], Z[others])
        # Grids are full of ties, which go to the first whatever the rounding.
        return others[(distance <= distance.min(axis=1, keepdims=True) * (1 + 1e-6)).argmax(axis=1)]

    def _child(self, pool: NestedFits, mother: Array, father: Array) -> list[int]:
        """Unite two parents, lose and gain some genes, and keep those that do the most."""
        rng, units = self.rng, np.union1d(mother, father)
        size = round(len(mother) * np.exp(rng.normal(0, _SIZE_JUMP)) + rng.uniform(-0.7, 0.7))
        size = min(max(size, 1), self.max_units)
        kept = units[rng.random(len(units)) > _LOST_SHARE].tolist() or [int(units[0])]
        room = max(len(kept), size) + 1 + int(rng.random() * _GAINED_SHARE * size)
        basis = pool.of(kept).basis(room)
        basis.resize(room)
        basis.resize(size)
        basis.swap(0.0, rng.permutation(basis.chosen)[:_SWAPS].tolist())
        return sorted(basis.chosen) or kept[:1]

    def _scored(self, fits: NestedFits, genes: Array) -> Individual:
        loss = self.task.score(fits, _EVOLVED) * len(fits) ** _SIZE_POWER
        return Trial(loss, np.sort(genes[fits.units]))

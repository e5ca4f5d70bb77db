"""The blend for a small exact design: a few kernels, averaged by their evidence."""

from dataclasses import replace

import numpy as np
from scipy.special import softmax

from sklearn_rbf._data import Rows
from sklearn_rbf._methods.blend.shares import Member, pruned, summed
from sklearn_rbf._methods.log_link import LogLink
from sklearn_rbf._network import HiddenLayer, SingleNetwork, SumNetwork, Tail
from sklearn_rbf._output.holdout import left_out_of_system
from sklearn_rbf._tuning.job import Fit, Job
from sklearn_rbf._tuning.kernel_search.small_design import (
    Kriged,
    SmallDesign,
    is_small_design,
    unrivalled_misfit,
)

# Rows that are missed by more of y's deviation than this cannot be told from noisy ones.
_SOME_SKILL = 0.8
# Nats that the log link must gain, and the most of the error that it may leave. Values near zero
# flatter it, and it then costs the most.
_LINK_MARGIN, _LINK_GAIN = 10.0, 0.85
# No member is the truth, so this many nats of evidence count as one.
_TEMPER = 5.0
# The plain member's priors are this much narrower, and it is credited a nat for each feature.
_STIFFNESS = 0.25


def fit_surrogate(rows: Rows, job: Job) -> tuple[Fit | None, bool]:
    """None unless the rows are such a design; and whether other members are worth training."""
    if not is_small_design(rows, job):
        return None, True
    is_additive, link = bool(np.count_nonzero(rows.x_moments[1]) > 1), None
    design = SmallDesign(rows, _SOME_SKILL, is_additive=is_additive)
    if not (first := design.tuned()):
        return None, True
    if rows.Y.min() > 0:
        logs = LogLink(rows, 0.0)
        rival = SmallDesign(logs.rows, _SOME_SKILL, is_additive=is_additive)
        if (own := rival.tuned()) and _gains(rows, logs, first, own):
            design, first, link = rival, own, logs
    if not design.explains(first, job):
        return None, True
    models = design.kernels(first, job)
    nats = [model.nats for model in models]
    # So few rows may bear out a rich model by luck, which a plain one beside it makes up for.
    plain = SmallDesign(design.rows, _SOME_SKILL, is_additive=False)
    plain.spreads[:, :-1] *= _STIFFNESS
    if model := plain.tuned():
        models, nats = [*models, model], [*nats, model.nats - len(model.scales)]
    shares = pruned(softmax(-np.array(nats) / _TEMPER))
    members = [_member(model, job).through(link, job) for model in models]
    outputs = np.tensordot(shares, [own.held_out.outputs for own in members], 1)
    held = replace(members[0].held_out, outputs=outputs)
    fit = replace(summed(members, shares, shares, held), misfit=held.misfit())
    return fit, first.misfit > unrivalled_misfit(rows)


def _gains(rows: Rows, link: LogLink, plain: Kriged, logged: Kriged) -> bool:
    """Whether y is clearly more likely under the link (Box and Cox), and is predicted better."""
    stretch = (rows.Y * link.rows.y_moments[1] / rows.y_moments[1])[:, 0]
    nats = logged.nats + (len(rows) - 1) * np.log(stretch).mean()
    misfit = np.sqrt(np.mean((stretch * logged.misses) ** 2))
    return bool(nats + _LINK_MARGIN < plain.nats and misfit < _LINK_GAIN * plain.misfit)


def _member(model: Kriged, job: Job) -> Member:
    design, rows = model.design, model.design.rows
    weights, (level, scale) = model.weights[:, None], rows.y_moments
    terms = [
        SingleNetwork(
            HiddenLayer(input_map, model.kernel, rows.X, 1.0),
            weights * (height * scale),
            Tail.constant(),
            (level + scale * model.level)[None] * (place == 0),
        )
        for place, (input_map, height) in enumerate(zip(design.maps(model), model.heights))
    ]
    left = left_out_of_system(weights * scale, model.inverse.diagonal(), model.noise)
    network = SumNetwork(tuple(terms), np.ones((len(terms), 1)))
    name = model.kernel.name + ", additive" * design.is_additive
    return Member(name, network, job.validation(rows).held_out(left))

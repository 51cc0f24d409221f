"""Random draws of each subject's effects, from their law or given the subject's data."""

import numpy as np
from numpy.typing import NDArray

from jm_bayes.design.design import Design
from jm_bayes.design.encoding import Encoding
from jm_bayes.likelihood.conditional import Conditional, conditional
from jm_bayes.likelihood.subject import subject_logp

_FEWEST_STEPS, _MOST_STEPS = 6, 24
_STUCK = 0.002  # the chance left that a subject's chain has rejected every proposal
_PROPOSAL_DF = 6.0
_CHUNK = 2_000_000  # numbers held at once


def new_effects(encoding: Encoding, theta: NDArray, n: int, rng: np.random.Generator) -> NDArray:
    """The effects (draw, effect, subject) of ``n`` new subjects, for theta (draw, parameter)."""
    parameters, blocks = encoding.parameters, encoding.blocks
    effects = parameters.root(theta) @ rng.standard_normal((len(theta), len(blocks), n))
    if encoding.law.has_df:
        df = parameters.report(theta)[:, parameters.find("random_df"), None]
        effects *= encoding.law.scale(rng.random((len(theta), blocks.max() + 1, n)), df)[:, blocks]
    return effects


def draw_effects(features: NDArray, design: Design, rng: np.random.Generator) -> NDArray:
    """One draw (draw, effect, subject) from each subject's conditional, for each row of features.

    It is exact where the conditional is normal. Otherwise it ends a Metropolis chain whose
    proposals are independent, and heavier-tailed than the conditional.
    """
    q, n = design.n_effects, design.n_subjects
    effects, start = np.empty((len(features), q, n)), conditional(features[:1], design)
    size = max(1, _CHUNK // (q * (q + 1) * n))
    for first in range(0, len(features), size):
        chunk = features[first : first + size]
        centre = conditional(chunk, design, start, tolerance=0.3)
        if design.conjugate:
            effects[first : first + size] = _place(centre, rng.standard_normal(centre.mode.shape))
        else:
            effects[first : first + size] = _metropolis(chunk, design, centre, rng)
    return effects


def _place(centre: Conditional, standard: NDArray) -> NDArray:
    return centre.mode + np.einsum("dikn,dkn->din", centre.root, standard)


def _metropolis(
    features: NDArray, design: Design, centre: Conditional, rng: np.random.Generator
) -> NDArray:
    current, weight = centre.mode, np.full(centre.log_det.shape, -np.inf)
    rejected = np.zeros(design.n_subjects)
    for step in range(_MOST_STEPS):
        # The first proposal is always accepted.
        if step >= _FEWEST_STEPS and (rejected.max() / (step - 1)) ** step < _STUCK:
            break
        stretch = np.sqrt(_PROPOSAL_DF / rng.chisquare(_PROPOSAL_DF, weight.shape))
        standard = rng.standard_normal(current.shape) * stretch[:, None]
        proposal = _place(centre, standard)
        distance = np.einsum("dkn,dkn->dn", standard, standard)
        proposed = subject_logp(features, proposal[:, None], design.parts)[:, 0]
        proposed += (_PROPOSAL_DF + design.n_effects) / 2 * np.log1p(distance / _PROPOSAL_DF)
        accept = proposed + rng.standard_exponential(weight.shape) > weight
        current = np.where(accept[:, None], proposal, current)
        weight = np.where(accept, proposed, weight)
        rejected += 1 - accept.mean(axis=0)
    return current

"""Default priors: weakly informative, and scaled to the data so that units do not matter."""

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from jm_bayes.components.links import LINKS
from jm_bayes.design.columns import Sizes, measure
from jm_bayes.design.encoding import Encoding
from jm_bayes.design.event import EventEncoding, covariate_rows
from jm_bayes.design.knots import event_times
from jm_bayes.design.outcome import OutcomeEncoding
from jm_bayes.design.variables import Priors, PriorWriter, Variable, Wiggle
from jm_bayes.errors import InputError
from jm_bayes.spec import Prior
from jm_bayes.tables.study import Measurements, Study

WIDTH = 2.5
# Under a wider prior, a weakly measured slope can act as a frailty with a huge association.
ASSOCIATION_WIDTH = 1.5
LKJ_SHAPE = 2.0
DF = Prior("lognormal", mu=np.log(8), sigma=1.2)
CENTRED = "at the mean of the covariates"


def learn_priors(encoding: Encoding, study: Study) -> Priors:
    """The default priors for these data, with the model's own in their place where it has any."""
    writer = PriorWriter(encoding.parameters, encoding.spec.priors)
    for outcome, data in zip(encoding.outcomes, study.outcomes, strict=True):
        _mean(writer, outcome, data)
        _spread(writer, outcome, data)
    _correlations(writer, encoding)
    for position in encoding.parameters.find("random_df").tolist():
        writer.add(position, DF)
    for event in encoding.events:
        _hazard(writer, encoding, event, study)
    return writer.finish()


def _normal(mu: float, sigma: float) -> Prior:
    return Prior("normal", mu=mu, sigma=sigma)


def _half_t(sigma: float) -> Prior:
    return Prior("half_student_t", nu=4, sigma=sigma)


def _beside(known: NDArray, labels: list[str], values: NDArray, names: tuple, where: str) -> Sizes:
    """The sizes of columns that stand beside known ones, such as an intercept."""
    mean, spread = measure(np.hstack([known, values]), [*labels, *names], where)
    return Sizes(mean[len(labels) :], spread[len(labels) :])


def _mean(writer: PriorWriter, outcome: OutcomeEncoding, data: Measurements) -> None:
    typical, names, where = outcome.typical, outcome.fixed.names, f"the formula of {outcome.name!r}"
    columns, ones = outcome.fixed.evaluate(data.frame), np.ones((len(data.value), 1))
    positions = writer.parameters.find("fixed", outcome.name).tolist()
    centres, scale = np.zeros(len(names)), WIDTH * typical.spread
    if outcome.family.has_cuts:
        sizes = _beside(ones, ["the cut points"], columns, names, where)
        cuts = writer.parameters.find("family", outcome.name).tolist()
        level = dict.fromkeys([] if writer.override(cuts[0]) else cuts, 1.0)
        moves = dict.fromkeys(cuts, 1.0)
        writer.add(cuts[0], _normal(0, scale), moves=moves, note=CENTRED if level else "")
        for k in range(1, len(cuts)):
            prior = writer.override(cuts[k]) or _half_t(WIDTH)
            if prior.dist in ("normal", "student_t"):
                raise InputError(
                    f"A prior on a cut point of {outcome.name!r} after the first is on its gap "
                    "from the one before, so must be positive."
                )
            writer.add(
                cuts[k], prior, moves=dict.fromkeys(cuts[k:], 1.0), note="of the gap below it"
            )
    elif "Intercept" in names:
        sizes, intercept = measure(columns, names, where), positions[names.index("Intercept")]
        level = {} if writer.override(intercept) else {intercept: -1.0}
        writer.add(intercept, _normal(typical.mean, scale), note=CENTRED if level else "")
    else:
        # The prior is centred on the flattest curve at the outcome's mean that the columns allow.
        sizes, level = measure(columns, names, where), {}
        centres = (
            np.linalg.lstsq(columns / sizes.spread, typical.mean * ones[:, 0])[0] / sizes.spread
        )
        scale = WIDTH * np.sqrt(
            typical.spread**2 + np.mean((columns @ centres - typical.mean) ** 2)
        )
    for k, position in enumerate(positions):
        if names[k] != "Intercept":
            moves = {other: sign * sizes.mean[k] for other, sign in level.items()}
            writer.add(position, _normal(centres[k], scale / sizes.spread[k]), moves=moves)


def _spread(writer: PriorWriter, outcome: OutcomeEncoding, data: Measurements) -> None:
    parameters, family, spread = writer.parameters, outcome.family, outcome.typical.spread
    positions, columns = outcome.log_scale(parameters, data.frame)
    if family.scale == "sd":
        names, where = ("Intercept", *outcome.residual.names), f"the residual of {outcome.name!r}"
        sizes, (first, *ratios) = measure(columns, names, where), positions.tolist()
        centred = bool(ratios) and not writer.override(first)
        writer.add(first, _half_t(spread), note=CENTRED if centred else "")
        for k, position in enumerate(ratios, 1):
            moves = {first: -sizes.mean[k]} if centred else {}
            writer.add(position, Prior("lognormal", mu=0, sigma=1 / sizes.spread[k]), moves=moves)
    elif family.scale:
        writer.add(int(positions[0]), Prior("lognormal", mu=np.log(10), sigma=WIDTH))
    if family.has_df:
        writer.add(int(parameters.find("family", outcome.name)[0]), DF)
    sizes = measure(outcome.random.evaluate(data.frame), outcome.random.names, outcome.name)
    for k, position in enumerate(parameters.find("random_sd", outcome.name).tolist()):
        writer.add(position, _half_t(spread / sizes.spread[k]))


def _correlations(writer: PriorWriter, encoding: Encoding) -> None:
    parameters = encoding.parameters
    shapes: dict[int, float | None] = {}
    for position, (i, _) in zip(parameters.find("random_corr"), parameters.pairs, strict=True):
        if (prior := writer.override(position)) is None:
            continue
        if prior.dist != "lkj" or shapes.setdefault(encoding.blocks[i], prior.eta) != prior.eta:
            raise InputError("The correlations of a block of effects take one prior, an lkj.")
    writer.priors.lkj = [shapes.get(block) or LKJ_SHAPE for block in np.unique(encoding.blocks)]


def _hazard(writer: PriorWriter, encoding: Encoding, event: EventEncoding, study: Study) -> None:
    parameters, (frame, _) = encoding.parameters, covariate_rows(study)
    level = _baseline(writer, event, study)
    labels = event.stratum_names if event.spec.strata else ["the baseline"]
    covariates, where = event.covariates, f"the covariates of {event.name!r}"
    sizes = _beside(
        event.strata.evaluate(frame), labels, covariates.evaluate(frame), covariates.names, where
    )
    for k, position in enumerate(parameters.find("hazard", event.name).tolist()):
        moves = dict.fromkeys(level, -sizes.mean[k])
        writer.add(position, _normal(0, WIDTH / sizes.spread[k]), moves=moves)

    positions = iter(parameters.find("association", event.name).tolist())
    for link in event.links:
        centre, spread = LINKS[link.spec.kind].size(encoding.outcomes[link.outcome].typical)
        by = measure(link.by.evaluate(frame), link.by.names, f"the link {link.label}")
        for k, position in zip(range(len(link.terms)), positions, strict=False):
            moves = dict.fromkeys(level, -centre * by.mean[k])
            if link.spec.fixed is None:
                width = ASSOCIATION_WIDTH / spread / (1.0 if link.by.factors else by.spread[k])
                writer.add(position, _normal(0, width), moves=moves)
                continue
            for other, step in {position: 1.0, **moves}.items():
                offset = writer.priors.offset
                offset[other] = offset.get(other, 0.0) + step * link.spec.fixed


def _baseline(writer: PriorWriter, event: EventEncoding, study: Study) -> list[int]:
    """Write the baseline's priors. Returns the parameters that absorb the covariates' means."""
    follow_up, baseline = study.follow_up[event.process], event.baseline
    positions = writer.parameters.find("baseline", event.name).tolist()
    times, size = event_times(follow_up, event.cause), len(baseline.coefficients())
    log_rate = np.log(len(times) / (follow_up.end - follow_up.entry).sum())
    strata = event.strata.evaluate(study.subjects)[follow_up.cause == event.cause]
    level = []
    for k, member in enumerate(strata.T):
        own = positions[k * size : (k + 1) * size]
        if not baseline.has_knots:
            level += _parametric(writer, event, own, log_rate, float(np.mean(times)))
        elif event.smoothed or not any(writer.override(position) for position in own):
            basis = baseline.columns(times[member > 0]).linear
            _flexible(writer, event, own, log_rate, basis, positions[-1])
            level += own
        else:
            for position in own:
                if (prior := writer.override(position)) is None:
                    raise InputError(
                        f"{writer.parameters.items[position].key} has no prior. A prior on one "
                        "coefficient of a baseline replaces the smoothing prior, so give one for "
                        f"each, or for all as '{event.name}.baseline'."
                    )
                writer.add(position, prior)
    if event.smoothed:
        writer.add(positions[-1], _half_t(0.5 / baseline.smoothing))
    return level


def _parametric(
    writer: PriorWriter, event: EventEncoding, own: list[int], log_rate: float, time: float
) -> list[int]:
    """The first coefficient is a rate, whose prior is on the hazard at a typical time."""
    rate, *others = own
    linear, exponential, constant = event.baseline.columns(np.array(time))
    centred = not writer.override(rate)
    note = f"of the hazard{f' at time {time:.4g},' if others else ''} {CENTRED}"
    writer.add(rate, Prior("lognormal", mu=log_rate, sigma=WIDTH), note=note if centred else "")
    if centred and constant is not None:
        writer.priors.offset[rate] = -float(constant)
    for k, position in enumerate(others, 1):
        if event.baseline.coefficients()[k].positive:
            prior = Prior("lognormal", mu=0, sigma=0.75)
        else:
            prior = _normal(0, 2 * WIDTH / (event.edges[-1] - event.edges[0]))
        writer.add(
            position,
            prior,
            moves={rate: -linear[k]} if centred else None,
            exponential={rate: -exponential[k]} if centred and exponential is not None else None,
        )
    return [rate] if centred else []


def _flexible(
    writer: PriorWriter,
    event: EventEncoding,
    own: list[int],
    log_rate: float,
    basis: NDArray,
    smoothing: int,
) -> None:
    """A level, for a spline a trend, and differences of the coefficients that are smoothed.

    The differences are made orthogonal to the level and trend, and rotated so that the data's
    information on them is diagonal. Neither changes their prior, and both help them mix.
    """
    size, order = len(own), event.baseline.smoothing
    information = basis.T @ basis + 0.01 * np.eye(size)
    weights = information.sum(axis=0) / information.sum()
    ramp = np.linspace(0, 1, size)
    free = np.column_stack([np.ones(size), ramp - weights @ ramp])[:, :order]

    def along(direction: NDArray) -> dict[int, float]:
        return dict(zip(own, direction.tolist(), strict=True))

    variables = writer.priors.variables
    level = Prior("lognormal", mu=log_rate, sigma=WIDTH)
    variables.append(
        Variable(own[0], level, along(free[:, 0]), note=f"of the typical hazard {CENTRED}")
    )
    if order == 2:
        note = "of the trend in the log hazard over all follow-up"
        variables.append(Variable(own[1], _normal(0, 2 * WIDTH), along(free[:, 1]), note=note))
    if size <= order:
        return
    steps = linalg.pinv(np.diff(np.eye(size), order, axis=0))
    steps -= free @ np.linalg.solve(free.T @ information @ free, free.T @ information @ steps)
    precisions, rotation = np.linalg.eigh(steps.T @ information @ steps)
    for k, direction in enumerate((steps @ rotation).T):
        if event.smoothed:
            writer.priors.wiggles.append(Wiggle(smoothing, float(precisions[k]), along(direction)))
        else:
            variables.append(Variable(own[order + k], _normal(0, 1), along(direction)))

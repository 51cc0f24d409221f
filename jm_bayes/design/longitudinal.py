"""The outcomes' tables: sufficient statistics where they exist, otherwise a column a visit."""

from itertools import product

import numpy as np
from numpy.typing import NDArray

from jm_bayes.design.columns import check_finite
from jm_bayes.design.encoding import Encoding
from jm_bayes.design.outcome import OutcomeEncoding, recording
from jm_bayes.design.parameters import Parameters
from jm_bayes.design.table import NO_EFFECT, Key, Table
from jm_bayes.kernels import gaussian, visits
from jm_bayes.kernels.elementary import LOG_2PI
from jm_bayes.tables.study import Measurements, Study


def gaussian_table(encoding: Encoding, study: Study) -> gaussian.Data | None:
    """Each subject's residuals in an orthonormal basis of their own design."""
    parameters, n = encoding.parameters, len(study)
    one, table, precision = parameters.one, Table(n), [parameters.one]
    for outcome, data in zip(encoding.outcomes, study.outcomes, strict=True):
        if not outcome.conjugate:
            continue
        log_sd = int(parameters.find("residual", outcome.name)[0])
        counts = np.bincount(data.subject, minlength=n)
        table.add(0, (log_sd, one, NO_EFFECT), -counts)
        table.add(0, (one, one, NO_EFFECT), -counts * LOG_2PI / 2)
        keys, columns = _predictor(parameters, outcome, data, study.ids)
        keys.append((one, one, NO_EFFECT))
        for row in _compress(np.vstack([columns, -data.value]), data.subject, n):
            for key, values in zip(keys, row, strict=True):
                table.add(len(precision), key, values)
            precision.append(parameters.exponential(log_sd))
    return gaussian.Data(*table.arrays(), np.array(precision)) if len(precision) > 1 else None


def gaussian_conditional(encoding: Encoding, data: gaussian.Data | None, table: Table) -> None:
    """Add the Gaussian outcomes' precision and linear term to a table of ``kernels.transport``."""
    if data is None:
        return
    q, one = len(encoding.effects), encoding.parameters.one
    for row in range(1, len(data.precision)):
        tau, terms = int(data.precision[row]), np.flatnonzero(data.terms[:, 0] == row)
        for left, right in product(terms, terms):
            i, (_, feature, _, j) = int(data.terms[left, 3]), data.terms[right].tolist()
            if i >= 0 and j == NO_EFFECT:
                values = -data.values[left] * data.values[right]
                table.add(q * q + i, (tau, feature, NO_EFFECT), values)
            elif i >= j >= 0:
                table.add(i * q + j, (tau, one, NO_EFFECT), data.values[left] * data.values[right])


def visits_table(encoding: Encoding, study: Study) -> visits.Data | None:
    """The measurements of the outcomes that have no sufficient statistics."""
    pairs = zip(encoding.outcomes, study.outcomes, strict=True)
    chosen = [(outcome, data) for outcome, data in pairs if not outcome.conjugate]
    total = sum(len(data.value) for _, data in chosen)
    if not total:
        return None
    parameters, one = encoding.parameters, encoding.parameters.one
    table, spans, observed, start = Table(total), [], np.empty((2, total)), 0
    for outcome, data in chosen:
        end, family = start + len(data.value), outcome.family
        terms = [
            (0, *term)
            for term in zip(*_predictor(parameters, outcome, data, study.ids), strict=True)
        ]
        terms.append((0, (one, one, NO_EFFECT), outcome.offset(data.frame)))
        positions, columns = outcome.log_scale(parameters, data.frame)
        terms += [(1, (p, one, NO_EFFECT), c) for p, c in zip(positions, columns.T, strict=True)]
        own = parameters.find("family", outcome.name)
        if family.has_df:
            terms.append((2, (own[0], one, NO_EFFECT), np.ones(end - start)))
        for level, cut in enumerate(own if family.has_cuts else ()):
            terms.append((1, (cut, one, NO_EFFECT), 1.0 * (data.value == level + 1)))
            terms.append((2, (cut, one, NO_EFFECT), 1.0 * (data.value == level)))
        for row, key, values in terms:
            table.add(row, key, np.pad(values, (start, total - end)))
        context = recording(outcome.spec, data.frame)._replace(cuts=own)
        observed[0, start:end], observed[1, start:end] = family.observed(data.value, context)
        spans.append((start, end, family.code))
        start = end
    subject = np.concatenate([data.subject for _, data in chosen])
    return visits.Data(*table.arrays(), np.array(spans), subject, observed)


def _predictor(
    parameters: Parameters, outcome: OutcomeEncoding, data: Measurements, ids: NDArray
) -> tuple[list[Key], NDArray]:
    """The keys and columns (key, measurement) of the linear predictor, random effects first."""
    one = parameters.one
    keys = [(one, one, int(effect)) for effect in outcome.effects]
    keys += [(int(beta), one, NO_EFFECT) for beta in parameters.find("fixed", outcome.name)]
    columns = np.hstack([outcome.random.evaluate(data.frame), outcome.fixed.evaluate(data.frame)])
    names = outcome.random.names + outcome.fixed.names
    check_finite(columns, names, ids[data.subject], f"the visits of {outcome.name!r}")
    return keys, columns.T


def _compress(columns: NDArray, subject: NDArray, n: int) -> NDArray:
    """Each subject's triangular factor (row, column, subject), by Gram-Schmidt on their visits.

    A column that earlier ones explain adds no row, so most subjects need very few.
    """
    k, everyone = len(columns), np.arange(n)
    columns = np.array(columns, order="C")
    sizes = [np.sqrt(np.bincount(subject, column**2, n)) for column in columns]
    rows: list[NDArray] = []
    used = np.zeros(n, np.int64)
    for j in range(k):
        length = np.sqrt(np.bincount(subject, columns[j] ** 2, n))
        new = length > 1e-13 * sizes[j]
        if not new.any():
            continue
        unit = columns[j] * np.divide(1, length, out=np.zeros(n), where=new)[subject]
        entries = np.zeros((k, n))
        for later in range(j, k):
            entries[later] = np.bincount(subject, unit * columns[later], n)
            columns[later] -= unit * entries[later, subject]
            entries[later, np.abs(entries[later]) < 1e-15 * sizes[later]] = 0.0
        if used[new].max() == len(rows):
            rows.append(np.zeros((k, n)))
        for place in np.unique(used[new]):
            here = everyone[new & (used == place)]
            rows[place][:, here] = entries[:, here]
        used += new
    return np.array(rows).reshape(-1, k, n)

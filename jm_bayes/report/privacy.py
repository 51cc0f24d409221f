"""Keeping subjects, and characters that are not text, out of a page.

The ids are replaced before anything is computed, so no verdict or message can hold a real one.
"""

import re
from dataclasses import replace

import numpy as np

from jm_bayes.errors import InputError
from jm_bayes.results.record import Record
from jm_bayes.tables import needs

SMALLEST_GROUP = 5
ASK = "--ids (ids=True in Python)"

_MARK = "\ufdd0"  # a noncharacter, which Unicode reserves for a program's own use
_NAMED = re.compile(rf"([Ss]ubjects? )?({_MARK}\d+(?:, {_MARK}\d+)*)(?: and (\d+) more)?")
# Controls, which XML forbids, and the overrides that would reverse the text after them.
_UNPRINTABLE = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def anonymous(record: Record) -> Record:
    """The fit with a mark in place of each id."""
    spec = record.spec
    matrices = [m for o in record.encoding.outcomes for m in (o.fixed, o.random, o.residual)]
    if spec.subject in {*needs.covariates(spec), *(c for m in matrices for c in m.columns)}:
        raise InputError(
            f"The model reads {spec.subject!r}, so its terms may name subjects. To allow that, "
            f"give {ASK}."
        )
    marks = np.strings.add(_MARK, np.arange(len(record.study)).astype(str))
    return replace(record, problem=replace(record.problem, study=replace(record.study, ids=marks)))


def counted(text: str) -> str:
    """Text with each list of marks replaced by its length."""

    def count(found: re.Match[str]) -> str:
        word, number = found[1], found[2].count(_MARK) + int(found[3] or 0)
        if word is None:
            return f"{number:,} in all"
        if number > 1:
            return f"{number:,} subjects"
        return "One subject" if word[0] == "S" else "one subject"

    return _NAMED.sub(count, text) if _MARK in text else text


def printable(text: str) -> str:
    """Text with a question mark for each control character."""
    return _UNPRINTABLE.sub("?", text)

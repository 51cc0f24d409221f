# ruff: noqa: RUF001
"""Mathematics in plain HTML, which wraps like text, and a symbol for each parameter."""

import re
from collections import Counter
from collections.abc import Iterable

from markupsafe import Markup, escape

from jm_bayes.design.encoding import Encoding

_LETTERS = re.compile(r"(?<![A-Za-z&])(?:[A-Za-z]|ij)(?![A-Za-z])|[α-ω]")
_SCRIPTS = re.compile(r"([_^])\[([^\[\]]*)\]")
_FAMILY = {"sd": "σ", "size": "r", "shape": "a", "precision": "φ", "df": "ν"}
_BASELINE = {"shape": "κ", "growth": "g", "smoothing_sd": "τ"}


def math(text: str, *parts: object) -> Markup:
    """Typeset ``x_[i]^[2]``, with lone letters in italics. Each ``{}`` takes a part, as text."""
    html = _LETTERS.sub(r"<i>\g<0></i>", str(escape(text)))
    tags = {"_": "sub", "^": "sup"}
    html = _SCRIPTS.sub(lambda found: f"<{tags[found[1]]}>{found[2]}</{tags[found[1]]}>", html)
    return Markup(html).format(*parts)


def total(terms: Iterable[Markup]) -> Markup:
    """A sum that breaks only between its terms."""
    return Markup(" + ").join(Markup('<span class="term">{}</span>').format(t) for t in terms)


def index(position: int, count: int) -> str:
    """The subscript of one of several outcomes or events. A lone one needs none."""
    return str(position + 1) * (count > 1)


def symbols(encoding: Encoding) -> list[Markup]:
    """The symbol of each parameter, in the order of the summary."""
    parameters, seen = encoding.parameters, Counter[str]()
    owners = {
        name: index(k, len(names))
        for names in ([o.name for o in encoding.outcomes], [e.name for e in encoding.events])
        for k, name in enumerate(names)
    }

    def numbered(letter: str, first: int = 1) -> str:
        seen[letter] += 1
        return f"{letter}_[{first + seen[letter] - 1}]"

    pairs, names = iter(parameters.pairs), []
    for submodel, block, term, *_ in parameters.items:
        if block == "random_corr":
            names.append("ρ_[{},{}]".format(*next(pairs)))
        elif block == "random_df":
            names.append("ν_[b]")
        elif block == "baseline":
            letter = _BASELINE.get(term.partition(":")[0], "λ" if term[:4] == "rate" else "θ")
            names.append(f"τ_[{owners[submodel]}]" if letter == "τ" else numbered(letter))
        elif block in ("residual", "family") and term in _FAMILY:
            names.append(f"{_FAMILY[term]}_[{owners[submodel]}]")
        else:
            letter = {"fixed": "β", "random_sd": "s", "hazard": "γ", "association": "α"}.get(
                block, "ω" if block == "residual" else "c"
            )
            names.append(numbered(letter, int(letter not in "βs")))
    return [math(name) for name in names]

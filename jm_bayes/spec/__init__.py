"""What a model is: frozen, validated, and the same in Python and TOML."""

from jm_bayes.spec.event import Event, Link
from jm_bayes.spec.model import Spec
from jm_bayes.spec.outcome import Outcome
from jm_bayes.spec.prior import Prior

__all__ = ["Event", "Link", "Outcome", "Prior", "Spec"]

"""Pictures as images inside the page."""

import base64
import io
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from jm_bayes.plots.style import colour, new_panels, plain
from jm_bayes.report.blocks import Figure
from jm_bayes.report.privacy import printable
from jm_bayes.results.record import Record

_STYLE = {
    "font.sans-serif": ["Helvetica", "Arial", "Liberation Sans", "DejaVu Sans"],
    "font.size": 10.5,
    "axes.edgecolor": "#666666",
    # The browser sets the text, so that labels in any script are legible.
    "svg.fonttype": "none",
    "svg.hashsalt": "jm-bayes",
}
_NO_METADATA = dict.fromkeys(("Creator", "Date", "Format", "Type"))
_WIDE = 8.0  # inches, from which a picture fills the page's width


def figure(caption: str, draw: Callable[..., Any], *arguments: Any, **options: Any) -> Figure:
    """Call a plot, whatever the user's style, and leave no figure open."""
    from matplotlib import pyplot

    before, image = set(pyplot.get_fignums()), io.StringIO()
    with pyplot.ioff(), pyplot.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font|Matplotlib currently does")
        try:
            drawn = np.ravel(draw(*arguments, **options))[0].figure
            drawn.savefig(image, format="svg", dpi=150, bbox_inches="tight", metadata=_NO_METADATA)
        finally:
            for number in set(pyplot.get_fignums()) - before:
                pyplot.close(number)
    encoded = base64.b64encode(printable(image.getvalue()).encode()).decode()
    return Figure(f"data:image/svg+xml;base64,{encoded}", caption, drawn.get_figwidth() > _WIDE)


def traces(record: Record, positions: list[int]) -> Any:
    """Each chain's path for the parameters at some positions in theta."""
    rows, draws = -(-len(positions) // 2), record.parameters.report(record.theta)
    panels = new_panels(rows, 2, (9.0, 1.7 * rows)).ravel()
    for ax, position in zip(panels, positions, strict=False):
        for chain, path in enumerate(draws[..., position]):
            ax.plot(path, color=colour(chain), linewidth=0.4, alpha=0.7, rasterized=True)
        ax.set_title(plain(record.parameters.keys[position]), loc="left", fontsize="medium")
        ax.margins(x=0)
    for spare in panels[len(positions) :]:
        spare.remove()
    return panels

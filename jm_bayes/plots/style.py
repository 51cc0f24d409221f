"""What the pictures share. matplotlib is imported only when one is drawn."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's colours, which most colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
GREY = "#6b6b6b"


def colour(k: int) -> str:
    """The colour of the k-th group."""
    return COLOURS[k % len(COLOURS)]


def plain(text: object) -> str:
    """Text that matplotlib shows as written: no mathtext, and not hidden from a legend."""
    escaped = (f"{text:g}" if isinstance(text, float) else str(text)).replace("$", r"\$")
    return f"\N{ZERO WIDTH SPACE}{escaped}" if escaped.startswith("_") else escaped


def new_axes(ax: Axes | None = None, size: tuple[float, float] = (7.0, 4.5)) -> Axes:
    """The given Axes as they are, or those of a new figure."""
    return new_panels(1, 1, size)[0, 0] if ax is None else ax


def new_panels(rows: int, columns: int, size: tuple[float, float], *, share: bool = False) -> Any:
    """The Axes (row, column) of a new figure, whose whole size is in inches."""
    from matplotlib import pyplot

    _, panels = pyplot.subplots(
        rows, columns, figsize=size, layout="constrained", squeeze=False, sharex=share, sharey=share
    )
    for ax in panels.flat:
        ax.spines[["top", "right"]].set_visible(False)
        ax.grid(axis="y", color="#e8e8e8", linewidth=0.8)
        ax.set_axisbelow(True)
    return panels


def band(
    ax: Axes,
    x: ArrayLike,
    estimate: ArrayLike,
    lower: ArrayLike,
    upper: ArrayLike,
    *,
    color: str = COLOURS[0],
    label: object = None,
) -> None:
    """A line within its interval."""
    ax.fill_between(x, lower, upper, color=color, alpha=0.18, linewidth=0)
    ax.plot(x, estimate, color=color, linewidth=2, label=None if label is None else plain(label))


def finish(ax: Axes, x: object, y: object, legend: object = None) -> Axes:
    """Label the axes, and add a legend with this title if anything has a label."""
    ax.set(xlabel=plain(x), ylabel=plain(y))
    if ax.get_legend_handles_labels()[0]:
        ax.legend(frameon=False, title=None if legend is None else plain(legend), alignment="left")
    return ax

"""Plots as SVG text. The same figures give the same bytes."""

import io
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

Line = tuple[Sequence[float], Sequence[float]]

_COLOURS = (
    *("#1f5fbf", "#e08a1e", "#2e9e6b", "#c8453c", "#8a63b8", "#8c6d4f", "#d96fb0", "#6b7480", "#a3a623", "#22a7bd"),
    "#222222",
)
_MARKERS = "osD^vPX"
_MOST_MARKED = 12
_STYLE: dict[Any, Any] = {
    "svg.hashsalt": "nvhcf",
    "svg.fonttype": "none",
    "text.parse_math": False,
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#9aa1ab",
    "axes.axisbelow": True,
    "grid.color": "#e6e8ec",
    "legend.frameon": False,
}


def line_plots(panels: Mapping[str, Mapping[str, Line]], x_label: str, y_label: str, columns: int = 3) -> str:
    """A plot for each title, of named lines. A name looks the same in all of them, and the first is bold."""
    names = list(dict.fromkeys(name for lines in panels.values() for name in lines))
    with _drawing(list(panels), columns) as (plots, svg):
        for plot, lines in zip(plots, panels.values(), strict=True):
            for name, (xs, ys) in lines.items():
                n = names.index(name)
                marker = _MARKERS[n % len(_MARKERS)] if len(xs) <= _MOST_MARKED else ""
                plot.plot(
                    xs, ys, label=name, color=_colour(n), marker=marker, markersize=4, linewidth=1.2 if n else 2.4
                )
            plot.set(xlabel=x_label, ylabel=y_label)
            plot.grid()
    return svg.getvalue()


def _colour(n: int) -> str:
    return _COLOURS[n % len(_COLOURS)]


@contextmanager
def _drawing(titles: Sequence[str], columns: int) -> Iterator[tuple[list[Axes], io.StringIO]]:
    """Yields a plot for each title, and the text that holds them all, with one legend, once the body is done."""
    columns = min(columns, len(titles))
    rows = -(-len(titles) // columns)
    svg = io.StringIO()
    with mpl.rc_context(_STYLE):
        figure = Figure((10.5, 3 * rows + 0.5), layout="constrained")
        plots = [figure.add_subplot(rows, columns, n, title=title) for n, title in enumerate(titles, 1)]
        yield plots, svg
        lines = [line for plot in plots for line in plot.lines]
        drawn = {str(line.get_label()): line for line in lines}
        if len(drawn) > 1:
            figure.legend(drawn.values(), drawn, loc="outside lower center", ncols=min(len(drawn), 6))
        figure.savefig(svg, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))

"""Charts as SVG. Their labels are drawn as they are: never as TeX, and never as markup."""

import io
import warnings
from functools import lru_cache
from typing import Any

import numpy as np
from matplotlib import style
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator

from ...core.progress import printable
from .blocks import Chart, Series

_COLOURS = {"blue": "#2b62c9", "green": "#1fa06b", "neutral": "#5b6470"}
# Shape tells the sides apart where colour cannot.
_MARKERS = {"blue": "s", "green": "o", "neutral": "o"}
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "verdigris",
    "text.parse_math": False,
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#9aa1ab",
    "axes.axisbelow": True,
    "grid.color": "#e8eaee",
}
_LONGEST_LABEL = 28
_CROWDED = 40
"""With more points than this, intervals are drawn as a band."""


@lru_cache(maxsize=32)
def draw(chart: Chart) -> str:
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # The browser draws the text, with its own fonts.
        height = max(2.6, 0.9 + 0.2 * len(chart.categories))
        figure = Figure(figsize=(3.9, height), layout="constrained")
        axes: Any = figure.add_subplot()
        (_across if chart.categories else _along)(axes, chart)
        axes.set(xlabel=chart.x_label, ylabel=chart.y_label)
        figure.suptitle(chart.title, x=0.015, ha="left", fontweight="bold", fontsize=10)
        if len(chart.series) > 1:
            look = {"frameon": False, "handlelength": 1.2, "columnspacing": 0.8, "handletextpad": 0.3}
            axes.legend(
                loc="lower right", bbox_to_anchor=(1, 1), ncols=3, borderpad=0, borderaxespad=0.2, **look
            )
        out = io.StringIO()
        figure.savefig(out, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    return out.getvalue()


def _across(axes: Any, chart: Chart) -> None:
    for place, series in enumerate(chart.series):
        rows = np.arange(len(chart.categories)) + 0.36 * (place - 0.5)
        if series.bounds:
            axes.errorbar(series.y, rows, xerr=_errors(series), **_dots(series))
        else:
            bars = axes.barh(rows, series.y, 0.34, color=_COLOURS[series.role], label=series.label)
            axes.bar_label(bars, padding=2, fontsize=8)
            axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
            axes.margins(x=0.15)
    for row in range(0, len(chart.categories), 2):
        axes.axhspan(row - 0.5, row + 0.5, color="#eef0f4", linewidth=0, zorder=0)
    axes.set_yticks(range(len(chart.categories)), list(map(_label, chart.categories)))
    axes.set_ylim(len(chart.categories) - 0.5, -0.5)
    axes.grid(axis="x")
    if chart.scale == "share":
        axes.set_xlim(-0.02, 1.02)


def _along(axes: Any, chart: Chart) -> None:
    for series in chart.series:
        line = {"color": _COLOURS[series.role], "label": series.label}
        crowded = len(series.y) > _CROWDED
        if series.style == "rings":
            axes.plot(series.x, series.y, "o", markersize=4 if crowded else 9, fillstyle="none", **line)
        elif series.style == "guide":
            axes.plot(series.x, series.y, "--", linewidth=1, **line)
        elif series.style == "dots" and not crowded:
            axes.errorbar(series.x, series.y, yerr=_errors(series), **_dots(series) | {"linestyle": "-"})
        else:
            steps = "steps-post" if series.style == "steps" else "default"
            axes.plot(series.x, series.y, drawstyle=steps, linewidth=1.4, **line)
            if series.bounds:
                axes.fill_between(series.x, *np.array(series.bounds).T, color=line["color"], alpha=0.15, lw=0)
    axes.grid()
    places = [x for series in chart.series for x in series.x]
    if all(isinstance(x, int) for x in places):
        axes.xaxis.set_major_locator(MaxNLocator(10 if max(places) < 100 else 5, integer=True, min_n_ticks=1))
        if len(set(places)) == 1:
            axes.set_xlim(places[0] - 0.5, places[0] + 0.5)
    if chart.scale == "share":
        axes.set_ylim(-0.02, 1.02)
    elif chart.scale == "log":
        axes.set_yscale("log")
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_locator(NullLocator())


def _dots(series: Series) -> dict[str, Any]:
    look = {"markersize": 4, "linestyle": "none", "linewidth": 1, "elinewidth": 1}
    return look | {"marker": _MARKERS[series.role], "color": _COLOURS[series.role], "label": series.label}


def _errors(series: Series) -> Any:
    return np.abs(np.array(series.bounds).T - series.y)


def _label(text: str) -> str:
    text = printable(text).replace("\n", " ")
    return text if len(text) <= _LONGEST_LABEL else f"{text[: _LONGEST_LABEL - 1]}…"

"""Draws charts as inline SVG. Their colours suit both themes, and the page's styles colour their text."""

import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from markupsafe import Markup
from matplotlib import rc_context, style
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogLocator, MaxNLocator, NullLocator, PercentFormatter

from leakbench_leaderboard.index.standings import LEAST_UTILITY
from leakbench_leaderboard.reading import Row
from leakbench_leaderboard.report.sweeps import Sweep

# Colour is never the only cue: each colour has a marker, and a character that shows it in the legend.
LOOKS = (
    ("#3b82e6", "o", "●"),
    ("#e8792b", "s", "■"),
    ("#16a37f", "^", "▲"),
    ("#c05fd0", "D", "◆"),
    ("#b59a1a", "v", "▼"),
    ("#e0526a", "*", "★"),
)
GREY = "#8b929e"
_STYLE: Any = {
    "svg.fonttype": "none",
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.spines.left": False,
    "axes.edgecolor": GREY,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "axes.axisbelow": True,
    "grid.color": GREY,
    "grid.alpha": 0.25,
    "xtick.color": GREY,
    "ytick.left": False,
    "lines.markersize": 5,
    "savefig.transparent": True,
}
_numbers = count()


@dataclass
class Chart:
    description: str
    svg: Markup = field(default_factory=Markup)
    key: list[tuple[str, str, str]] = field(default_factory=list)  # Each is (colour, character, name).


@contextmanager
def _drawing(across: str, up: str, height: float = 2.5) -> Iterator[tuple[Chart, Any]]:
    chart, text = Chart(f"{up} against {across}"), io.StringIO()
    # A different salt for each chart keeps their SVG ids distinct within one page.
    with (
        style.context("default"),
        rc_context(_STYLE | {"svg.hashsalt": str(next(_numbers))}),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "Glyph")  # The browser draws the text, with its own fonts.
        figure = Figure((4, height))
        axes = figure.add_axes((0.16, 0.45 / height, 0.8, 1 - 0.55 / height), xlabel=across, ylabel=up)
        axes.axhline(0, color=GREY, linewidth=0.8)
        axes.yaxis.set_major_locator(MaxNLocator(8, steps=[1, 2, 5, 10]))
        yield chart, axes
        figure.savefig(text, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    chart.svg = Markup(text.getvalue()[text.getvalue().index("<svg") :])  # matplotlib escapes its text


def _points(
    axes: Any, across: Sequence[float], rows: Sequence[Row], name: str, colour: str, **look: Any
) -> None:
    lows, highs = ([row[f"{name}_{end}"] for row in rows] for end in ("low", "high"))
    axes.vlines(across, lows, highs, colour, linewidth=1.2, alpha=0.45)
    axes.plot(across, [row[name] for row in rows], color=colour, **look)


def _short(text: str, most: int) -> str:
    text = "".join(filter(str.isprintable, text))
    return text if len(text) <= most else f"…{text[1 - most :]}"


def curves(sweep: Sweep) -> Chart:
    with _drawing(sweep.axis + (" (%)" if sweep.axis == "retention" else ""), sweep.measure) as (chart, axes):
        numeric = sweep.ticks[0].replace(".", "").isdigit()
        for number, (name, line) in enumerate(sweep.lines.items()):
            colour, marker, character = LOOKS[number]
            shift, places = 0.05 * (number - (len(sweep.lines) - 1) / 2), sorted(line)
            look = {"marker": marker, "linestyle": "-" if numeric else "none"}
            _points(axes, [p + shift for p in places], [line[p] for p in places], "value", colour, **look)
            chart.key += [(colour, character, name)] if name else []
        step = 1 + len(sweep.ticks) // 11
        ticks = [_short(tick, max(48 * step // len(sweep.ticks), 12)) for tick in sweep.ticks[::step]]
        axes.set_xticks(range(0, len(sweep.ticks), step), ticks)
        margin = (sweep.span[1] - sweep.span[0]) / 25
        axes.set(xlim=(-0.4, len(sweep.ticks) - 0.6), ylim=(sweep.span[0] - margin, sweep.span[1] + margin))
    return chart


def against_tokens(rows: Sequence[Row], names: Sequence[str]) -> Chart:
    """Plot each attack's gap against the tokens that it spent.

    `names` are the commonest attacks, which have the same colour and marker in every chart. Other attacks
    borrow those that this chart does not use.
    """
    own = [row["attack_label"] for row in rows]
    rare = (name for name in own if name not in names)
    names = [name if name in own else next(rare, "") for name in names]
    with _drawing("victim tokens per target", f"{rows[0]['metric_label']}, gap") as (chart, axes):
        spent = [row["tokens"] / max(row["targets"] + row["controls"], 1) for row in rows]
        for tokens, row in zip(spent, rows, strict=True):
            colour, marker, character = LOOKS[names.index(row["attack_label"])]
            _points(axes, [tokens], [row], "gap", colour, marker=marker, markersize=7)
            chart.key.append((colour, character, row["attack_label"]))
        axes.set(xscale="log", xlim=(min(spent) / 2, max(spent) * 2))
        axes.xaxis.set(
            major_locator=LogLocator(subs=(1, 3)),
            minor_locator=NullLocator(),
            major_formatter=EngFormatter(sep=""),
        )
    return chart


def letter(place: int) -> str:
    """Return the letter that labels a table's row in its chart."""
    return "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"[place]


def against_utility(defenses: Sequence[Row]) -> Chart | None:
    measured = {letter(place): row for place, row in enumerate(defenses) if row["utility"] is not None}
    if len(measured) < 2:
        return None
    with _drawing("utility kept", f"{defenses[0]['metric_label']}, gap", 3.8) as (chart, axes):
        places = {name: (min(max(row["utility"], -0.5), 1.5), row["gap"]) for name, row in measured.items()}
        for name, row in measured.items():
            colour = GREY if row["defense"] == "off" else LOOKS[0 if row["usable"] else -1][0]
            _points(axes, places[name][:1], [row], "gap", colour, marker="o")
        left, right = (
            min(0, *(x for x, _ in places.values())) - 0.05,
            max(1, *(x for x, _ in places.values())) + 0.17,
        )
        axes.axvspan(left, LEAST_UTILITY, color=GREY, alpha=0.12, linewidth=0)
        axes.text(0.02, 0.98, "too little utility", transform=axes.transAxes, va="top", alpha=0.7)
        axes.set_xlim(left, right)
        axes.xaxis.set_major_formatter(PercentFormatter(1, 0))
        # Points that are too close to have a label each share one label.
        (bottom, top), labels = axes.get_ylim(), dict[tuple[float, float], list[str]]()
        for name, (x, y) in sorted(places.items(), key=lambda item: -item[1][0]):
            near = (
                at
                for at in labels
                if at[0] - x < (right - left) / 25 and abs(at[1] - y) < (top - bottom) / 22
            )
            labels.setdefault(next(near, (x, y)), []).append(name)
        for at, names in labels.items():
            text = "\n".join(" ".join(sorted(names)[start : start + 3]) for start in range(0, len(names), 3))
            axes.annotate(text, at, (4, 0), textcoords="offset points", va="center", weight="bold", size=8)
    return chart

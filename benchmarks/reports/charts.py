"""Each function draws one kind of chart on a figure. Matplotlib loads only when one is turned into SVG."""

import io
import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import TYPE_CHECKING, Any

from benchmarks.reports.blocks import Chart
from benchmarks.reports.sentences import percent
from benchmarks.store.records import Summary
from benchmarks.text import printable
from benchmarks.verdicts.trends import Trend

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from benchmarks.reports.traces import Trace

INK, GREY, PALE, BLUE, AMBER, RED = "#1c2430", "#667085", "#e9edf2", "#2563c9", "#c47f0a", "#c9362c"
SERIES = (BLUE, "#d9730d", "#12876f", "#8b4fc9", RED, "#0e8fb3", "#8a6d3b", GREY)
VERDICTS = {"faster": "#12876f", "slower": RED, "same": GREY, "inconclusive": AMBER}
SPANS = {
    "training": "#3aa88f",
    "startup": "#9db8e6",
    "recovery": RED,
    "repeated_steps": "#eab040",
    "preemption": "#8b4fc9",
    "stall": INK,
    "other": "#c5ccd6",
}
_WIDTH = 9.2
_DATES = ["%Y", "%b %Y", "%b %d", "%H:%M", "%H:%M", "%H:%M:%S"]
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a name with two dollar signs is no formula
    "svg.fonttype": "none",
    "svg.hashsalt": "slicebench",
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.titlelocation": "left",
    "axes.formatter.useoffset": False,
    "axes.axisbelow": True,
    "axes.edgecolor": "#c5ccd6",
    "grid.color": PALE,
    "text.color": INK,
    **dict.fromkeys(("axes.labelcolor", "xtick.color", "ytick.color"), GREY),
    **dict.fromkeys(("axes.spines.top", "axes.spines.right", "axes.spines.left"), False),
    "ytick.major.size": 0,
}


@dataclass(frozen=True)
class Effect:
    name: str
    ratio: float
    ci95: tuple[float | None, float | None]
    verdict: str


def svg_of(chart: Chart) -> str:
    from matplotlib import style
    from matplotlib.figure import Figure

    text = io.StringIO()
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser's fonts draw the text
        figure = Figure(layout="constrained")
        chart.draw(figure)
        figure.savefig(text, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    svg = text.getvalue()
    # A page holds many charts, and each numbers its groups from 1.
    return re.sub(r'<g id="[^"]*"', "<g", svg[svg.index("<svg") :])


def ratios(figure: "Figure", effects: Sequence[Effect], margin: float) -> None:
    figure.set_size_inches(_WIDTH, 0.65 + 0.36 * len(effects))
    axes = figure.subplots()
    changes = [(it.ratio - 1) * 100 for it in effects]
    reach = max(*map(abs, changes), margin * 100, 1) * 3  # so that one vast interval does not squash the rest
    axes.axvspan(-margin * 100, margin * 100, color=PALE)
    axes.axvline(0, color=GREY, linewidth=0.8)
    for row, (effect, change) in enumerate(zip(effects, changes, strict=True)):
        colour, (low, high) = VERDICTS.get(effect.verdict, GREY), effect.ci95
        if low and high:
            ends = [max((low - 1) * 100, -reach), min((high - 1) * 100, reach)]
            axes.plot(ends, [row, row], color=colour, linewidth=2.5, alpha=0.55, solid_capstyle="butt")
            for end, marker in zip(ends, "<>", strict=True):
                axes.plot(end, row, marker if abs(end) == reach else "|", color=colour)
        axes.plot(change, row, "o", color=colour, markersize=6.5)
        label = f"{percent(effect.ratio)}  {effect.verdict}"
        axes.text(1.02, row, label, color=colour, va="center", weight="bold", transform=axes.get_yaxis_transform())
    axes.set_yticks(range(len(effects)), [_label(it.name, 52) for it in effects], color=INK)
    axes.set(ylim=(len(effects) - 0.4, -0.6), xlabel="chip time for the same work, against the baseline")
    axes.xaxis.set_major_formatter(lambda change, _: f"{change:+g}%" if change else "0")


def traces(figure: "Figure", by_variant: Mapping[str, Sequence["Trace"]]) -> None:
    panels = _panels(figure, list(by_variant), 1.75, sharey=True)
    means = [it.total / it.count for traces in by_variant.values() for trace in traces for it in trace.buckets.values()]
    peaks = [it.most for traces in by_variant.values() for trace in traces for it in trace.buckets.values()]
    untimed = [seconds for traces in by_variant.values() for trace in traces for _, seconds in trace.untimed]
    top = 1.25 * (min(max(peaks), 3 * max(means)) if means else max(untimed, default=1))
    for axes, own in zip(panels, by_variant.values(), strict=True):
        for trace in own:
            buckets = sorted(trace.buckets.items())
            steps = [key * trace.width + (trace.width - 1) / 2 for key, _ in buckets]
            marker = "." if len(buckets) < 3 else ""
            axes.plot(steps, [it.total / it.count for _, it in buckets], color=BLUE, lw=1.1, alpha=0.7, marker=marker)
            if trace.width > 1:
                bounds = [it.least for _, it in buckets], [it.most for _, it in buckets]
                axes.fill_between(steps, *bounds, color=BLUE, alpha=0.18, linewidth=0)
            for marker, is_above in (("o", False), ("^", True)):
                points = [(step, min(seconds, top)) for step, seconds in trace.untimed if (seconds > top) == is_above]
                if points:
                    axes.plot(*zip(*points, strict=True), marker, color=AMBER, markersize=4, clip_on=False)
        axes.set(ylim=(0, top), xlabel="step")
        axes.locator_params(axis="x", integer=True, nbins=4)
        axes.xaxis.set_major_formatter("{x:,.0f}")
        axes.yaxis.set_major_formatter("{x:g} s")


def scaling(figure: "Figure", lines: Mapping[str, Mapping[int, float]], unit: str) -> None:
    figure.set_size_inches(_WIDTH, 2.5)
    axes, slices = figure.subplots(), sorted({count for line in lines.values() for count in line})
    for line, colour in zip(lines.values(), cycle(SERIES)):
        axes.plot([slices.index(count) for count in line], list(line.values()), "o-", color=colour)
    axes.set_xticks(range(len(slices)), map(str, slices))
    axes.yaxis.set_major_formatter("{x:,.10g}")
    axes.set(xlabel="slices", ylabel=unit, ylim=(0, 1.15 * max(max(line.values()) for line in lines.values())))
    axes.grid(axis="y")


def timelines(figure: "Figure", trials: Mapping[str, Summary]) -> None:
    figure.set_size_inches(_WIDTH, 0.6 + 0.55 * len(trials))
    axes = figure.subplots()
    longest = max(trial.timeline[-1].end - trial.timeline[0].start for trial in trials.values())
    unit, size = next((it for it in (("d", 86400), ("h", 3600), ("min", 60)) if longest >= 3 * it[1]), ("s", 1))
    for row, trial in enumerate(trials.values()):
        start = trial.timeline[0].start
        # Breaks go on top, with an edge, so that a minute shows in a week.
        for span in sorted(trial.timeline, key=lambda span: span.kind not in ("training", "other")):
            extent, colour = ((span.start - start) / size, (span.end - span.start) / size), SPANS[span.kind]
            axes.broken_barh([extent], (row - 0.25, 0.5), color=colour, linewidth=0.6)
        fired = [(it.fired_at - start) / size for it in trial.disruptions if it.fired_at]
        axes.plot(fired, [row - 0.38] * len(fired), "v", color=INK, markersize=5)
    axes.set_yticks(range(len(trials)), [_label(name, 40) for name in trials] if len(trials) > 1 else [""], color=INK)
    axes.set(ylim=(len(trials) - 0.6, -0.6), xlim=(0, longest / size or 1), xlabel="time from the trial's start")
    axes.xaxis.set_major_formatter(f"{{x:g}} {unit}")


def history(figure: "Figure", trends: Sequence[Trend]) -> None:
    from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

    for axes, trend in zip(_panels(figure, [it.variant.name for it in trends], 2.1, 2), trends, strict=True):
        days = [point.created / 86400 for point in trend.points]  # Matplotlib's dates are days from 1970
        first = trend.levels[0].cost
        axes.plot(days, [(cost / first - 1) * 100 for cost in trend.costs], "o", color=BLUE, markersize=3.5, alpha=0.7)
        for level in trend.levels:
            axes.hlines((level.cost / first - 1) * 100, days[level.runs[0]], days[level.runs[-1]], color=INK, lw=1.3)
        for level, point in zip(trend.levels[1:], trend.change_points(), strict=True):
            day, colour = days[level.runs[0]], VERDICTS["slower" if point.ratio > 1 else "faster"]
            axes.axvline(day, color=colour, linewidth=1, linestyle=":")
            place: dict[str, Any] = {"xycoords": ("data", "axes fraction"), "textcoords": "offset points", "va": "top"}
            axes.annotate(percent(point.ratio) or "", (day, 1), (4, 0), color=colour, weight="bold", **place)
        axes.margins(y=0.25)
        dates = AutoDateLocator(minticks=3, maxticks=8)  # type: ignore[no-untyped-call]
        axes.xaxis.set_major_locator(dates)
        style = {"formats": _DATES, "zero_formats": _DATES[:3] + _DATES[2:5], "show_offset": False}
        axes.xaxis.set_major_formatter(ConciseDateFormatter(dates, **style))  # type: ignore[no-untyped-call]
        axes.yaxis.set_major_formatter(lambda change, _: f"{change:+.3g}%" if abs(change) > 1e-9 else "0")


def _panels(
    figure: "Figure", titles: Sequence[str], height: float, most_columns: int = 3, sharey: bool = False
) -> list["Axes"]:
    columns = 2 if len(titles) == 4 else min(len(titles), most_columns)
    rows = -(-len(titles) // columns)
    figure.set_size_inches(_WIDTH, height * rows + 0.2)
    gaps = {"wspace": 0.06, "hspace": 0.08}
    panels = list(figure.subplots(rows, columns, squeeze=False, sharey=sharey, gridspec_kw=gaps).flat)
    for axes, title in zip(panels, titles, strict=False):
        axes.set_title(_label(title, 114 // columns), pad=8)
        axes.grid(axis="y")
    for spare in panels[len(titles) :]:
        spare.remove()
    return panels[: len(titles)]


def _label(text: str, most: int) -> str:
    """Shortened in the middle, since names mostly differ at their ends."""
    text = " ".join(printable(text).split())
    return text if len(text) <= most else f"{text[: most // 2 - 1]}…{text[-most // 2 :]}"

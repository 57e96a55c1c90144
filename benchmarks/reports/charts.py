"""This module draws the charts of a report. Matplotlib loads only when a chart is turned into SVG."""

import io
import math
import re
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, cycle
from typing import TYPE_CHECKING, Any

from benchmarks.measure.objectives import trial_name, wall_time_s
from benchmarks.reports.blocks import Chart
from benchmarks.reports.sentences import percent
from benchmarks.spec.keys.metrics import MetricInfo
from benchmarks.store.records import Summary
from benchmarks.text import printable
from benchmarks.verdicts.trends import Trend

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from benchmarks.reports.traces import Bucket, Trace

INK = "#1c2430"
GREY = "#667085"
PALE = "#e9edf2"
BLUE = "#2563c9"
GREEN = "#12876f"
AMBER = "#c47f0a"
RED = "#c9362c"
SERIES = (BLUE, "#d9730d", GREEN, "#8b4fc9", RED, "#0e8fb3", "#8a6d3b", GREY)
VERDICTS = {"faster": GREEN, "slower": RED, "same": GREY, "inconclusive": AMBER}
SPANS = {
    "training": "#3aa88f",
    "startup": "#9db8e6",
    "recovery": RED,
    "repeated_steps": "#eab040",
    "preemption": "#8b4fc9",
    "stall": INK,
    "other": "#c5ccd6",
}
WIDTH = 9.2
_DAY_S = 86400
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
class Ratio:
    """A ratio is one row of the chart of ratios."""

    name: str
    ratio: float
    ci95: tuple[float | None, float | None]
    verdict: str
    has_caveats: bool


def svg_of(chart: Chart) -> str:
    """Return the chart as an SVG element that can stand inside a page."""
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


def ratios(figure: "Figure", rows: Sequence[Ratio], margin: float, metric: MetricInfo) -> None:
    """Draw each ratio as a change of the metric in percent, with its interval."""
    figure.set_size_inches(WIDTH, 0.65 + 0.36 * len(rows))
    axes = figure.subplots()
    largest_change = max(abs(_in_percent(row.ratio, metric)) for row in rows)
    # Intervals are cut off here, so that one vast interval does not squash the rest.
    limit = 3 * max(largest_change, margin * 100, 1)
    axes.axvspan(-margin * 100, margin * 100, color=PALE)
    axes.axvline(0, color=GREY, linewidth=0.8)
    for position, row in enumerate(rows):
        _draw_ratio(axes, position, row, limit, metric)
    axes.set_yticks(range(len(rows)), [short_label(row.name, 52) for row in rows], color=INK)
    label = f"{short_label(metric.words, 60)}, against the baseline ({metric.better} is better)"
    axes.set(ylim=(len(rows) - 0.4, -0.6), xlabel=label)
    axes.xaxis.set_major_formatter(lambda change, _: f"{change:+g}%" if change else "0")


def _draw_ratio(axes: "Axes", position: int, row: Ratio, limit: float, metric: MetricInfo) -> None:
    colour = VERDICTS.get(row.verdict, GREY)
    low, high = row.ci95
    if low and high:
        left, right = sorted([_in_percent(low, metric), _in_percent(high, metric)])
        ends = [max(left, -limit), min(right, limit)]
        axes.plot(ends, [position, position], color=colour, linewidth=2.5, alpha=0.55, solid_capstyle="butt")
        for end, arrow in zip(ends, "<>", strict=True):
            marker = arrow if abs(end) == limit else "|"
            axes.plot(end, position, marker, color=colour)
    axes.plot(_in_percent(row.ratio, metric), position, "o", color=colour, markersize=6.5)
    star = "*" if row.has_caveats else ""
    label = f"{row.verdict}{star} ({percent(row.ratio, metric)})"
    axes.text(1.02, position, label, color=colour, va="center", weight="bold", transform=axes.get_yaxis_transform())


def traces(figure: "Figure", by_variant: Mapping[str, Sequence["Trace"]]) -> None:
    """Draw a panel for each variant, with a line of step times for each trial."""
    panels = _panels(figure, list(by_variant), height=1.75, sharey=True)
    top = _top_of_scale(chain.from_iterable(by_variant.values()))
    for axes, variant_traces in zip(panels, by_variant.values(), strict=True):
        for trace in variant_traces:
            _draw_timed_steps(axes, trace)
            _draw_untimed_steps(axes, trace, top)
        axes.set(ylim=(0, top), xlabel="step")
        axes.locator_params(axis="x", integer=True, nbins=4)
        axes.xaxis.set_major_formatter("{x:,.0f}")
        axes.yaxis.set_major_formatter("{x:g} s")


def _top_of_scale(all_traces: Iterable["Trace"]) -> float:
    """Return a top that fits the timed steps, apart from spikes that would flatten all the rest."""
    buckets: list[Bucket] = []
    untimed_s: list[float] = []
    for trace in all_traces:
        buckets.extend(trace.buckets.values())
        untimed_s.extend(seconds for _, seconds in trace.untimed)
    if not buckets:
        return 1.25 * max(untimed_s, default=1)
    slowest_step = max(bucket.most for bucket in buckets)
    slowest_mean = max(bucket.mean for bucket in buckets)
    return 1.25 * min(slowest_step, 3 * slowest_mean)


def _draw_timed_steps(axes: "Axes", trace: "Trace") -> None:
    keys = sorted(trace.buckets)
    buckets = [trace.buckets[key] for key in keys]
    middle_steps = [key * trace.width + (trace.width - 1) / 2 for key in keys]
    marker = "." if len(buckets) < 3 else ""
    axes.plot(middle_steps, [bucket.mean for bucket in buckets], color=BLUE, lw=1.1, alpha=0.7, marker=marker)
    if trace.width > 1:
        fastest = [bucket.least for bucket in buckets]
        slowest = [bucket.most for bucket in buckets]
        axes.fill_between(middle_steps, fastest, slowest, color=BLUE, alpha=0.18, linewidth=0)


def _draw_untimed_steps(axes: "Axes", trace: "Trace", top: float) -> None:
    within_scale = [(step, seconds) for step, seconds in trace.untimed if seconds <= top]
    above_scale = [(step, top) for step, seconds in trace.untimed if seconds > top]
    for marker, points in (("o", within_scale), ("^", above_scale)):
        if points:
            steps, heights = zip(*points, strict=True)
            axes.plot(steps, heights, marker, color=AMBER, markersize=4, clip_on=False)


def scaling(figure: "Figure", lines: Sequence[Mapping[int, float]], unit: str) -> None:
    """Draw each line, which holds a value for each number of slices."""
    figure.set_size_inches(WIDTH, 2.5)
    axes = figure.subplots()
    slice_counts = sorted(set(chain.from_iterable(lines)))
    for line, colour in zip(lines, cycle(SERIES)):
        positions = [slice_counts.index(count) for count in line]
        axes.plot(positions, list(line.values()), "o-", color=colour)
    highest = max(max(line.values()) for line in lines)
    axes.set_xticks(range(len(slice_counts)), map(str, slice_counts))
    axes.yaxis.set_major_formatter("{x:,.10g}")
    axes.set(xlabel="slices", ylabel=short_label(unit, 36), ylim=(0, 1.15 * highest))
    axes.grid(axis="y")


def timelines(figure: "Figure", trials: Sequence[Summary]) -> None:
    """Draw a bar for each trial that shows where its time went."""
    figure.set_size_inches(WIDTH, 0.6 + 0.55 * len(trials))
    axes = figure.subplots()
    longest_s = max(map(wall_time_s, trials))
    unit, unit_s = _time_unit(longest_s)
    for position, trial in enumerate(trials):
        _draw_timeline(axes, position, trial, unit_s)
    labels = [""]
    if len(trials) > 1:
        labels = [short_label(trial_name(trial), 40) for trial in trials]
    axes.set_yticks(range(len(trials)), labels, color=INK)
    axes.set(ylim=(len(trials) - 0.6, -0.6), xlim=(0, longest_s / unit_s or 1), xlabel="time from the trial's start")
    axes.xaxis.set_major_formatter(f"{{x:g}} {unit}")


def _time_unit(longest_s: float) -> tuple[str, int]:
    """Return the name and the seconds of the unit that suits an axis of this length."""
    for unit, unit_s in (("d", _DAY_S), ("h", 3600), ("min", 60)):
        if longest_s >= 3 * unit_s:
            return unit, unit_s
    return "s", 1


def _draw_timeline(axes: "Axes", position: int, trial: Summary, unit_s: int) -> None:
    start = trial.timeline[0].start
    # Breaks are drawn last and with an edge, so that a minute shows in a week.
    for span in sorted(trial.timeline, key=lambda span: span.kind not in ("training", "other")):
        left = (span.start - start) / unit_s
        width = (span.end - span.start) / unit_s
        axes.broken_barh([(left, width)], (position - 0.25, 0.5), color=SPANS[span.kind], linewidth=0.6)
    fired = [(disruption.fired_at - start) / unit_s for disruption in trial.disruptions if disruption.fired_at]
    axes.plot(fired, [position - 0.38] * len(fired), "v", color=INK, markersize=5)


def history(figure: "Figure", trends: Sequence[Trend]) -> None:
    """Draw a panel for each variant, with its compared metric in each run against its first level."""
    titles = [trend.variant.name for trend in trends]
    panels = _panels(figure, titles, height=2.1, most_columns=2)
    for axes, trend in zip(panels, trends, strict=True):
        _draw_trend(axes, trend)
        axes.margins(y=0.25)
        _label_with_dates(axes)
        axes.yaxis.set_major_formatter(lambda change, _: f"{change:+.3g}%" if abs(change) > 1e-9 else "0")


def _draw_trend(axes: "Axes", trend: Trend) -> None:
    days = [point.created / _DAY_S for point in trend.points]  # Matplotlib's dates are days from 1970.
    metric = trend.rule.metric
    first_cost = trend.levels[0].cost
    changes = [_in_percent(cost / first_cost, metric) for cost in trend.costs]
    axes.plot(days, changes, "o", color=BLUE, markersize=3.5, alpha=0.7)
    for level in trend.levels:
        change = _in_percent(level.cost / first_cost, metric)
        axes.hlines(change, days[level.runs[0]], days[level.runs[-1]], color=INK, lw=1.3)
    for level, change_point in zip(trend.levels[1:], trend.change_points(), strict=True):
        day = days[level.runs[0]]
        colour = VERDICTS["slower" if change_point.ratio > 1 else "faster"]
        axes.axvline(day, color=colour, linewidth=1, linestyle=":")
        axes.annotate(
            percent(change_point.ratio, metric) or "",
            xy=(day, 1),
            xycoords=("data", "axes fraction"),
            xytext=(4, 0),
            textcoords="offset points",
            color=colour,
            weight="bold",
            va="top",
        )


def _label_with_dates(axes: "Axes") -> None:
    from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

    locator = AutoDateLocator(minticks=3, maxticks=8)  # type: ignore[no-untyped-call]
    style = {"formats": _DATES, "zero_formats": _DATES[:3] + _DATES[2:5], "show_offset": False}
    axes.xaxis.set_major_locator(locator)
    axes.xaxis.set_major_formatter(ConciseDateFormatter(locator, **style))  # type: ignore[no-untyped-call]


def _panels(
    figure: "Figure", titles: Sequence[str], height: float, most_columns: int = 3, sharey: bool = False
) -> list["Axes"]:
    """Divide the figure into a grid, and return a panel for each title."""
    columns = 2 if len(titles) == 4 else min(len(titles), most_columns)
    rows = math.ceil(len(titles) / columns)
    figure.set_size_inches(WIDTH, height * rows + 0.2)
    gaps = {"wspace": 0.06, "hspace": 0.08}
    panels = list(figure.subplots(rows, columns, squeeze=False, sharey=sharey, gridspec_kw=gaps).flat)
    for axes, title in zip(panels, titles, strict=False):
        axes.set_title(short_label(title, 114 // columns), pad=8)
        axes.grid(axis="y")
    for spare in panels[len(titles) :]:
        spare.remove()
    return panels[: len(titles)]


def _in_percent(ratio: float, metric: MetricInfo) -> float:
    return metric.change(ratio) * 100


def short_label(text: str, longest: int) -> str:
    """Return the text on one line. A long one is shortened in the middle, since names mostly differ at their ends."""
    text = " ".join(printable(text).split())
    if len(text) <= longest:
        return text
    start = text[: longest // 2 - 1]
    end = text[-longest // 2 :]
    return f"{start}…{end}"

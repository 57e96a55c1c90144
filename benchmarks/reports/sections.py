"""The parts of a report on speed. Each gives nothing where the run does not call for it."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

from benchmarks.measure.outcomes import begun_trials
from benchmarks.planning.matrix import cell_name, label
from benchmarks.reports import charts
from benchmarks.reports.blocks import Block, Chart, Table
from benchmarks.reports.sentences import interval, percent
from benchmarks.runs.history import History
from benchmarks.runs.result import RunResult, VariantResult
from benchmarks.store.runs import StoredRun
from benchmarks.text import figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_RATIOS, _MOST_PANELS, _MOST_TRACES_IN_A_PANEL = 40, 12, 5


def results(result: RunResult, margin: float) -> Iterator[Block]:
    compared = ((it.name, it.vs_baseline) for it in result.variants if it.vs_baseline)
    effects = [charts.Effect(name, vs.ratio, vs.ci95, vs.verdict) for name, vs in compared if vs.ratio]
    if effects and "effects" not in result.findings:
        yield _ratio_chart(effects, margin)
    figures = ("trials", "step (s)", "expected (s)", "ideal (s)", "tokens/s /chip", "TFLOP/s /chip", "MFU", "change")
    headers = ("variant", *figures, "95% interval", "verdict", "against")
    baselines = {it.vs_baseline.baseline for it in result.variants if it.vs_baseline}
    yield Table(headers, [_row(it, it.name in baselines, len(baselines) > 1) for it in result.variants], figures)
    if any(variant.expected_step_time_s for variant in result.variants):
        yield "The expected and ideal step times are estimates on paper, not measurements."


def ablation(result: RunResult, margin: float) -> Iterator[Block]:
    effects = result.findings.get("effects", ())
    drawn = [charts.Effect(it["variant"], it["ratio"], it["ci95"], it["verdict"]) for it in effects if it["ratio"]]
    if drawn:
        yield _ratio_chart(drawn, margin)
    several = len({it["baseline"] for it in effects}) > 1
    rows = [
        (
            it["left_out"],
            it["baseline"] if several else None,
            percent(it["ratio"]),
            interval(*it["ci95"]),
            "breaks the run" if it["breaks"] else "mends the run" if it["mends"] else it["verdict"],
            ", ".join(
                ["loss departs"] * it["loss_departs"] + ["fails at times"] * bool(it["failed_trials"] and it["ratio"])
            ),
        )
        for it in effects
    ]
    if rows:
        yield Table(("without", "from", "change", "95% interval", "verdict", "note"), rows, ["change"], ["without"])


def traces(run: StoredRun, result: RunResult) -> Iterator[Block]:
    names = [it.name for it in result.variants if any(trial.steps for trial in it.trials)]
    if names:
        caption = "A line for each trial; a triangle is above the scale. Where steps are many, a band holds them all."
        if len(names) > _MOST_PANELS or any(len(it.trials) > _MOST_TRACES_IN_A_PANEL for it in result.variants):
            caption += f" At most {_MOST_PANELS} variants and {_MOST_TRACES_IN_A_PANEL} trials of each are drawn."
        key = {"timed steps": charts.BLUE, "warm-up and profiled steps, which are left out": charts.AMBER}
        yield Chart(caption, partial(_draw_traces, run=run, names=names[:_MOST_PANELS]), key)


def scaling(result: RunResult) -> Iterator[Block]:
    groups: defaultdict[str, dict[int, VariantResult]] = defaultdict(dict)
    for it in result.variants:
        if isinstance(slices := it.settings.get("slices"), int) and it.step_time_s:
            others = {axis: value for axis, value in it.settings.items() if axis != "slices"}
            groups[(cell_name(others) or result.recipe) + " (stand-in)" * it.stand_in][slices] = it
    lines = {name: dict(sorted(group.items())) for name, group in groups.items() if len(group) > 1}
    if not lines:
        return
    has_tokens = all(it.tokens_per_s_per_chip for line in lines.values() for it in line.values())
    field, unit = ("tokens_per_s_per_chip", "tokens/s /chip") if has_tokens else ("step_time_s", "step (s)")
    values = {name: {slices: getattr(it, field) for slices, it in line.items()} for name, line in lines.items()}
    drawn = dict(list(values.items())[: len(charts.SERIES)])
    caption = "A level line is perfect scaling." if has_tokens else "Tokens are unknown, so efficiency is too."
    yield Chart(caption, partial(charts.scaling, lines=drawn, unit=unit), dict(zip(drawn, charts.SERIES, strict=False)))
    rows = [
        (
            name,
            str(slices),
            f"{lines[name][slices].chips:,}",
            figure(value),
            f"{value / line[min(line)]:.1%}" * has_tokens,
        )
        for name, line in values.items()
        for slices, value in line.items()
    ]
    numbers = ("slices", "chips", unit, "efficiency")
    yield Table(("", *numbers), rows, numbers)


def differences(result: RunResult) -> Iterator[Block]:
    names = [variant.name for variant in result.variants]
    holders: defaultdict[tuple[str, str], dict[str, None]] = defaultdict(dict)
    for variant in result.variants:
        for role, flags in variant.flags.items():
            for flag in flags:
                holders[flag, role][variant.name] = None
    rows = [(*place, _among(having, names)) for place, having in sorted(holders.items()) if len(having) < len(names)]
    if rows and "effects" not in result.findings:  # an ablation's names say it all
        yield Table(("flag", "role", "in"), rows, code=["flag"])
    others: defaultdict[tuple[str, str, str], dict[str, None]] = defaultdict(dict)
    for variant in result.variants:
        for it in variant.vs_baseline.differences if variant.vs_baseline else ():
            if it.what not in variant.settings and " flag " not in it.what:
                others[it.what, _value(it.baseline), _value(it.variant)][variant.name] = None
    if others:
        rows_of_others = [(*what, "; ".join(having)) for what, having in others.items()]
        yield Table(("setting", "baseline", "variant", "in"), rows_of_others, code=("setting", "baseline", "variant"))


def history(past: History | None, result: RunResult) -> Iterator[Block]:
    names = [variant.name for variant in result.variants]
    trends = [trend for name, trend in past.trends.items() if name in names and len(trend.points) > 1] if past else []
    if not trends:
        return
    trends.sort(key=lambda trend: len(trend.levels) == 1)
    caption = "Chip time for the same work in each run up to this one, against the first level. Dates are in UTC."
    key = {"a run": charts.BLUE, "a level": charts.INK}
    yield Chart(caption, partial(charts.history, trends=trends[:_MOST_PANELS]), key)
    rows = [
        (
            point.run,
            point.variant if len(names) > 1 else None,
            percent(point.ratio),
            "\n".join(f"{it.what}: {_value(it.baseline)} → {_value(it.variant)}" for it in point.differences)
            or "nothing that is recorded",
        )
        for trend in trends
        for point in trend.change_points()
    ]
    headers = ("run", "variant", "shift", "what differed")
    yield Table(headers, rows, ["shift"], ["what differed"]) if rows else "There has been no lasting shift."
    yield from (note for trend in trends for note in trend.notes())


def _ratio_chart(effects: list[charts.Effect], margin: float) -> Chart:
    caption = (
        f"Bars are 95% intervals, corrected for the number of comparisons. The band is the ±{margin * 100:g}% margin."
    )
    if len(effects) > _MOST_RATIOS:
        effects = sorted(effects, key=lambda it: -abs(it.ratio - 1))[:_MOST_RATIOS]
        caption += f" The {_MOST_RATIOS} largest differences are drawn."
    return Chart(caption, partial(charts.ratios, effects=effects, margin=margin))


def _row(variant: VariantResult, is_baseline: bool, name_baseline: bool) -> list[str | None]:
    succeeded, versus = sum(trial.state == "succeeded" for trial in variant.trials), variant.vs_baseline
    verdict = f"{versus.verdict}{', loss departs' * versus.loss_departs}" if versus else "baseline" * is_baseline
    return [
        variant.name,
        f"{succeeded}/{len(variant.trials)}",
        figure(variant.step_time_s),
        figure(variant.expected_step_time_s, 3),
        figure(variant.ideal_step_time_s, 3),
        figure(variant.tokens_per_s_per_chip),
        figure(variant.tflops_per_chip, 3),
        f"{variant.mfu:.1%}" if variant.mfu else None,
        percent(versus.ratio) if versus else None,
        interval(*versus.ci95) if versus else None,
        verdict if succeeded or not variant.trials else variant.trials[0].state,
        versus.baseline if versus and name_baseline else None,
    ]


def _draw_traces(figure: "Figure", run: StoredRun, names: list[str]) -> None:
    from benchmarks.reports.traces import Trace

    traces: dict[str, list[Trace]] = {name: [] for name in names}
    for (name, _), trial in sorted(begun_trials(run, run.variants()).items()):
        if name in traces and len(traces[name]) < _MOST_TRACES_IN_A_PANEL:
            traces[name].append(Trace.read(trial.variant, run.trial(trial.id)))
    charts.traces(figure, traces)


def _among(having: dict[str, None], names: list[str]) -> str:
    if len(having) > len(names) / 2:
        return f"all but {'; '.join(name for name in names if name not in having)}"
    return "; ".join(having)


def _value(value: object) -> str:
    return "(none)" if value is None else label(value)

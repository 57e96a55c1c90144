"""A run's answer, in words."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from benchmarks.runs.result import RunResult
from benchmarks.store.records import Summary
from benchmarks.text import counted, figure
from benchmarks.verdicts.compare import Comparison

_FAILED = ("failed", "invalid", "stalled", "lost")


def has_failed(trial: Summary) -> bool:
    return trial.state in _FAILED


def answer_of(result: RunResult, kind: str | None) -> list[str]:
    """The first sentence can stand alone. `kind` is the experiment's."""
    # An answer's indented lines are lists and figures, which a report has as tables.
    told = [line for line in result.answer if not line.startswith(" ") and not line.endswith(":")]
    if kind in ("bisect", "tune") and result.answer:
        sentences = _of_search(result)
    elif kind == "ablate":
        sentences = [*_of_ablation(result.findings["effects"]), *told]
    else:
        sentences = [*_missed_objectives(result), *_verdicts(result), *told] or _step_times(result)
        trials = [trial for variant in result.variants for trial in variant.trials]
        if failed := [trial for trial in trials if has_failed(trial)]:
            cause = f": {failed[0].cause.message}" if failed[0].cause else "."
            leads = any(variant.step_time_s is None for variant in result.variants)
            sentence = f"{len(failed)} of {counted(len(trials), 'trial')} failed{cause}"
            sentences.insert(0 if leads else len(sentences), sentence)
    sentences = sentences or ["No trial has finished."]
    if result.state != "finished":
        sentences[0] = f"{'Still running' if result.state == 'running' else result.state.title()}: {sentences[0]}"
    return sentences


def verdict_sentence(name: str, comparison: Comparison) -> str:
    baseline, ratio = comparison.baseline, comparison.ratio
    if ratio is None:
        return f"{name} cannot be compared with {baseline}."
    departs = ", but its loss departs from the baseline's" * comparison.loss_departs
    if comparison.verdict == "same":
        return f"{name} is as fast as {baseline}{departs}."
    if comparison.verdict == "inconclusive":
        return f"The trials cannot tell whether {name} is faster or slower than {baseline}."
    return f"{name} is {comparison.verdict} than {baseline}: {_chip_time(ratio)}{departs}."


def percent(ratio: float | None) -> str | None:
    """A ratio as a change."""
    return None if ratio is None else f"{ratio - 1:+.1%}" if ratio < 1000 else "any"


def interval(low: float | None, high: float | None) -> str | None:
    return f"{percent(low)} to {percent(high)}" if low and high else None


def _of_search(result: RunResult) -> list[str]:
    first, *rest = result.answer
    if first.endswith(":") and (culprits := result.findings.get("culprits")):
        first = f"{first} {' '.join(culprits)}"
    lines = (re.sub(r"^ +(\d+\. )?", "", line) for line in rest)
    return [first, *(line if line.endswith((".", ":")) else f"{line}." for line in lines)]


def _of_ablation(effects: Sequence[Mapping[str, Any]]) -> list[str]:
    """The effects come ranked."""
    matter = [it for it in effects if it["breaks"] or it["mends"] or it["verdict"] in ("faster", "slower")]
    if not matter:
        if not any(it["ratio"] for it in effects):
            return ["No effect was measured."]
        if all(it["verdict"] == "same" for it in effects):
            return [f"Leaving out any one of the {len(effects)} makes no difference."]
        return [f"None of the {len(effects)} shows an effect that the trials can tell from noise."]
    top = matter[0]
    if top["breaks"] or top["mends"]:
        effect = "breaks the run" if top["breaks"] else "mends the run"
    else:
        effect = f"takes {_chip_time(top['ratio'])}"
    return [f"Leaving out {top['left_out']} {effect}.", f"Of the {len(effects)} left out, {len(matter)} had an effect."]


def _missed_objectives(result: RunResult) -> list[str]:
    missed = dict.fromkeys(it["name"] for it in result.findings.get("objectives", ()) if not it["met"])
    return [f"The run missed {counted(len(missed), 'objective')}: {', '.join(missed)}."] if missed else []


def _chip_time(ratio: float) -> str:
    return f"{abs(ratio - 1):.1%} {'more' if ratio > 1 else 'less'} chip time for the same work"


def _verdicts(result: RunResult) -> list[str]:
    """The largest sure difference leads."""
    compared = [(it.name, it.vs_baseline) for it in result.variants if it.vs_baseline and it.vs_baseline.ratio]
    if not compared:
        return []
    verdicts = Counter(comparison.verdict for _, comparison in compared)
    if len(compared) > 1 and verdicts.keys() == {"same"}:
        departs = ", but a loss departs" * any(comparison.loss_departs for _, comparison in compared)
        return [f"All {len(compared)} variants are as fast as their baselines{departs}."]
    rank = {"faster": 2, "slower": 2, "inconclusive": 1, "same": 0}
    name, lead = max(compared, key=lambda it: (rank[it[1].verdict], abs(math.log(it[1].ratio or 1))))
    sentences = [verdict_sentence(name, lead)]
    if bounds := interval(*lead.ci95):
        sentences.append(f"The 95% interval is {bounds}.")
    if len(compared) > 1:
        tally = ", ".join(f"{count} {verdict}" for verdict, count in verdicts.most_common())
        sentences.append(f"Of {len(compared)} comparisons: {tally}.")
    return [*sentences, lead.hint] if lead.hint else sentences


def _step_times(result: RunResult) -> list[str]:
    measured = sorted((it for it in result.variants if it.step_time_s), key=lambda it: it.step_time_s or 0)
    if len(measured) < 2:
        return [f"{it.name} takes {figure(it.step_time_s)} s a step on {counted(it.chips, 'chip')}." for it in measured]
    ends = (f"{figure(it.step_time_s)} s for {it.name}" for it in (measured[0], measured[-1]))
    return [f"A step takes from {' to '.join(ends)}."]

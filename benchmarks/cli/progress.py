"""Progress on standard error: a line for each finished trial, and on a terminal a live line for each running one."""

from __future__ import annotations

import contextlib
import sys
import time
from collections.abc import Collection, Hashable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from benchmarks.cli.base import say
from benchmarks.loop.progress import Progress
from benchmarks.spec.keys.soak import ENDLESS_STEPS
from benchmarks.text import figure, printable

if TYPE_CHECKING:
    from rich.live import Live

    from benchmarks.loop.recorder import Recorder
    from benchmarks.planning.trials import Trial
    from benchmarks.store.records import Summary

_MOST_LIVE_LINES = 12
_HEARTBEAT_S = 60
_WORTH_TIMING_S = 10
_LONGEST_LINE_SHOWN = 160


@dataclass
class _Phase:
    """A stretch in which a trial has one attempt, and waits for one thing or for nothing."""

    doing: Hashable
    began_at: float
    printed_at: float | None = None


class Terminal(Progress):
    """This listener prints whole lines, so its output also suits a file or a pipe."""

    def __init__(self) -> None:
        self._finished = 0
        self._most = 0
        self._phases: dict[str, _Phase] = {}
        """The phase of each running trial, by the trial's id."""
        self._trials_by_error: dict[Hashable, list[Trial]] = {}

    def say(self, message: str) -> None:
        say(message)

    def planned(self, finished: int, most: int) -> None:
        self._finished = finished
        self._most = most

    def update(self, live: Collection[Recorder]) -> None:
        now = time.monotonic()
        for recorder in live:
            phase = self._phase_of(recorder, now)
            if phase.printed_at is None or now - phase.printed_at > _HEARTBEAT_S:
                phase.printed_at = now
                self.say(_status(recorder, now - phase.began_at))

    def _phase_of(self, recorder: Recorder, now: float) -> _Phase:
        waiting_for = recorder.waiting.reason if recorder.waiting else None
        doing = (waiting_for, recorder.tally.attempt)
        phase = self._phases.get(recorder.trial.id)
        if phase is None or phase.doing != doing:
            phase = _Phase(doing, began_at=now)
            self._phases[recorder.trial.id] = phase
        return phase

    def finished(self, trial: Trial, summary: Summary) -> None:
        self._finished += 1
        self._phases.pop(trial.id, None)
        detail = _measurement(trial, summary) if summary.state == "succeeded" else self._error(trial, summary)
        self.say(f"[{self._finished}/{max(self._most, self._finished)}] {trial}: {summary.state}. {detail}")

    def _error(self, trial: Trial, summary: Summary) -> str:
        """Return the cause in full for the first trial that has it, and only a count for the later ones."""
        from benchmarks.reports.failures import error_key

        if summary.cause is None:
            return ""
        trials = self._trials_by_error.setdefault(error_key(summary), [])
        trials.append(trial)
        if len(trials) == 1:
            return summary.cause.message
        return f"The same cause as {trials[0]} ({len(trials)} trials so far)."


class _LiveLines(Terminal):
    """This listener redraws a line for each running trial, below the messages."""

    def __init__(self, live: Live) -> None:
        super().__init__()
        self._live = live

    def say(self, message: str) -> None:
        self._live.console.print(printable(message), markup=False, highlight=False, emoji=False, soft_wrap=True)

    def update(self, live: Collection[Recorder]) -> None:
        from rich.text import Text

        now = time.monotonic()
        lines = []
        for recorder in list(live)[:_MOST_LIVE_LINES]:
            phase = self._phase_of(recorder, now)
            lines.append(printable(_status(recorder, now - phase.began_at)))
        if len(live) > len(lines):
            lines.append(f"and {len(live) - len(lines)} more")
        self._live.update(Text("\n".join(lines), style="cyan"))


@contextlib.contextmanager
def watching() -> Iterator[Progress]:
    """Yield the listener for a run that is driven from here. It draws live lines only on a terminal."""
    if not sys.stderr.isatty():
        yield Terminal()
        return
    from rich.console import Console
    from rich.live import Live

    with Live(console=Console(stderr=True), transient=True, redirect_stdout=False) as live:
        yield _LiveLines(live)


def _measurement(trial: Trial, summary: Summary) -> str:
    """Return the figure by which a trial that succeeded is compared."""
    from benchmarks.reports.metrics import metric_text
    from benchmarks.reports.tables import mean_tells_more
    from benchmarks.verdicts.cost import cost_rule

    rule = cost_rule(trial.variant, [summary])
    if not rule.is_chip_time:
        value = rule.figure(summary)
        if value is None:
            return f"It has no figure for {rule.metric.name}."
        return f"{rule.metric.words}: {metric_text(rule.metric, value)}"
    if summary.step_time_s is None:
        return "It has no step time."
    text = f"{summary.step_time_s:.4g} s a step"
    if mean_tells_more(summary):
        text = f"{summary.mean_step_time_s:.4g} s a step (mean; the median is {summary.step_time_s:.4g} s)"
    if summary.tokens_per_s_per_chip:
        text += f", {figure(summary.tokens_per_s_per_chip)} tokens/s/chip"
    if summary.mfu:
        text += f", {summary.mfu:.1%} MFU"
    return text


def _last_words(recorder: Recorder) -> str:
    """Before the first step, the log's last line is the only sign of what the trainer is doing."""
    if recorder.last_line is None:
        return "it has printed nothing"
    line = recorder.last_line.strip()
    if len(line) > _LONGEST_LINE_SHOWN:
        line = f"{line[:_LONGEST_LINE_SHOWN]}..."
    return f"its last line: {line}"


def _status(recorder: Recorder, seconds_in_phase: float) -> str:
    from benchmarks.measure.objectives import span

    tally = recorder.tally
    settings = recorder.trial.variant.settings
    attempt = tally.attempts.get(tally.attempt)
    has_steps = bool(attempt and attempt.last)
    if recorder.waiting:
        doing = f"waiting: {recorder.waiting.reason}"
    elif attempt and attempt.last:
        doing = f"step {attempt.last.number}"
        if settings.steps and settings.steps < ENDLESS_STEPS:
            doing += f" of {settings.steps}"
        doing += f", {attempt.last.seconds:.4g} s"
    elif tally.started and settings.metrics:  # It may never log a step.
        doing = "running"
    else:
        doing = "starting"
    is_slow = seconds_in_phase >= _WORTH_TIMING_S
    if is_slow and (recorder.waiting or not has_steps):
        doing += f" ({span(seconds_in_phase)} so far)"
    if settings.duration and tally.started and recorder.checked_at:
        seconds_left = max(tally.started + settings.duration - recorder.checked_at, 0)
        doing += f"; {span(seconds_left)} left"
    if is_slow and not (has_steps or recorder.waiting):
        doing += f"; {_last_words(recorder)}"

    name = str(recorder.trial)
    if tally.attempt:
        name += f", attempt {tally.attempt + 1}"
    return f"  {name}: {doing}"

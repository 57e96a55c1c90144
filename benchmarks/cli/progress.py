"""Progress on standard error: a line for each finished trial, and on a terminal a live line for each running one."""

from __future__ import annotations

import contextlib
import sys
import time
from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING

from benchmarks.cli.base import say
from benchmarks.loop.progress import Progress
from benchmarks.spec.keys.soak import ENDLESS_STEPS
from benchmarks.text import printable

if TYPE_CHECKING:
    from rich.live import Live

    from benchmarks.loop.recorder import Recorder
    from benchmarks.planning.trials import Trial
    from benchmarks.store.records import Summary

_MOST_LIVE_LINES = 12
_HEARTBEAT_S = 60


class Terminal(Progress):
    def __init__(self) -> None:
        self._finished = self._most = 0
        self._said: dict[str, tuple[str, float]] = {}

    def say(self, message: str) -> None:
        say(message)

    def planned(self, finished: int, most: int) -> None:
        self._finished, self._most = finished, most

    def update(self, live: Collection[Recorder]) -> None:
        now = time.monotonic()
        for recorder in live:
            phase = f"{recorder.waiting} {recorder.tally.attempt}"
            said, at = self._said.get(recorder.trial.id, ("", 0))
            if phase != said or now - at > _HEARTBEAT_S:
                self._said[recorder.trial.id] = phase, now
                self.say(_status(recorder))

    def finished(self, trial: Trial, summary: Summary) -> None:
        self._finished += 1
        self._said.pop(trial.id, None)
        if summary.state == "succeeded":
            detail = f"{summary.step_time_s:.4g} s a step"
        else:
            detail = summary.cause.message if summary.cause else ""
        self.say(f"[{self._finished}/{max(self._most, self._finished)}] {trial}: {summary.state}. {detail}")


class _LiveLines(Terminal):
    def __init__(self, live: Live) -> None:
        super().__init__()
        self._live = live

    def say(self, message: str) -> None:
        self._live.console.print(printable(message), markup=False, highlight=False, emoji=False, soft_wrap=True)

    def update(self, live: Collection[Recorder]) -> None:
        from rich.text import Text

        lines = [printable(_status(recorder)) for recorder in list(live)[:_MOST_LIVE_LINES]]
        if len(live) > len(lines):
            lines.append(f"and {len(live) - len(lines)} more")
        self._live.update(Text("\n".join(lines), style="cyan"))


@contextlib.contextmanager
def watching() -> Iterator[Progress]:
    if not sys.stderr.isatty():
        yield Terminal()
        return
    from rich.console import Console
    from rich.live import Live

    with Live(console=Console(stderr=True), transient=True, redirect_stdout=False) as live:
        yield _LiveLines(live)


def _status(recorder: Recorder) -> str:
    from benchmarks.measure.objectives import span

    tally, steps = recorder.tally, recorder.trial.variant.settings.steps
    attempt = tally.attempts.get(tally.attempt)
    if recorder.waiting:
        doing = f"waiting: {recorder.waiting}"
    elif attempt and attempt.last:
        of_all = f" of {steps}" if steps and steps < ENDLESS_STEPS else ""
        doing = f"step {attempt.last.number}{of_all}, {attempt.last.seconds:.4g} s"
    else:
        doing = "starting"
    if (duration := recorder.trial.variant.settings.duration) and tally.started:
        doing += f"; {span(max(tally.started + duration - time.time(), 0))} left"
    return f"  {recorder.trial}{f', attempt {tally.attempt + 1}' if tally.attempt else ''}: {doing}"

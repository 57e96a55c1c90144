"""A side's profiles, trial by trial, and what can be said of it without another side."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from benchmarks.explaining.files import xprof_command
from benchmarks.explaining.result import Share, SideProfile
from benchmarks.profiles.origins import PHASES
from benchmarks.profiles.split import Breakdown, Split, mean_split, totals
from benchmarks.store.addresses import File
from benchmarks.verdicts.caveats import Caveat

MOST_ROWS = 20
NO_SCOPE = "(no scope)"
_MUCH_LONGER = 1.5


class Label(NamedTuple):
    name: str
    scope: str | None = None
    part: str | None = None


Seconds = Mapping[Label, float]


@dataclass
class Side:
    name: str
    breakdowns: dict[int, Breakdown] = field(default_factory=dict)
    """One for each trial that has a profile, by its round."""
    profiles: list[File] = field(default_factory=list)
    dumps: list[list[File]] = field(default_factory=list)
    """The HLO files of each trial that has any."""
    problems: list[str] = field(default_factory=list)
    """Why some of its trials have no profile."""

    @property
    def program(self) -> str | None:
        """The name of its main program."""
        return next((breakdown.windows[0].program for breakdown in self.breakdowns.values()), None)


def by_part(split: Split) -> Seconds:
    return {Label(part): seconds for part, seconds in split.parts.items()}


def by_phase(split: Split) -> Seconds:
    seconds = totals((op.phase, seconds) for op, seconds in split.ops.items())
    return {Label(phase): seconds.get(phase, 0) for phase in PHASES}


def by_scope(split: Split) -> Seconds:
    return totals((Label(op.scope or NO_SCOPE), seconds) for op, seconds in split.ops.items())


def by_kind_of_op(split: Split) -> Seconds:
    return totals((Label(op.unnumbered_name, op.scope, op.part), seconds) for op, seconds in split.ops.items())


def by_wait(split: Split) -> Seconds:
    return {Label(name): seconds for name, seconds in split.waits.items()}


def profile_of(side: Side) -> SideProfile:
    """Return where the time goes on a side that has a profile."""
    breakdowns = list(side.breakdowns.values())
    split = mean_split([breakdown.split for breakdown in breakdowns])
    by_op = totals((Label(op.name, op.scope, op.part), seconds) for op, seconds in split.ops.items())
    categories = totals(item for breakdown in breakdowns for item in breakdown.categories.items())
    command, url = xprof_command(side.profiles[0].uri)
    return SideProfile(
        name=side.name,
        platform=breakdowns[0].platform,
        program=side.program or None,
        trials=len(breakdowns),
        devices=len(breakdowns[0].windows),
        steps=max(window.steps for window in breakdowns[0].windows),
        step_s=split.step_s,
        parts=_shares(by_part(split)),
        phases=_shares(by_phase(split)),
        scopes=_largest(by_scope(split)),
        ops=_largest(by_op),
        waits=_largest(by_wait(split)),
        categories=dict(sorted(categories.items(), key=lambda item: -item[1])),
        files=[file.uri for file in side.profiles],
        xprof=command,
        xprof_url=url,
    )


def own_caveats(side: Side) -> Iterator[Caveat]:
    """Yield the reasons to doubt a side's split."""
    breakdowns = side.breakdowns.values()
    if side.problems:
        others = f" {len(side.problems) - 1} more of its trials are left out too." if len(side.problems) > 1 else ""
        yield Caveat(kind="missing_profile", message=side.problems[0] + others)
    if any(not window.is_whole for breakdown in breakdowns for window in breakdown.windows):
        message = f"The profile of {side.name} has only one step, so it lacks the wait between two. Profile 3 or more."
        yield Caveat(kind="one_step", message=message)
    windows = [breakdown.windows[0] for breakdown in breakdowns]
    run_counts = sorted({window.runs_per_step for window in windows})
    if len(run_counts) > 1:
        message = (
            f"A step of {side.name} was taken to be {' or '.join(map(str, run_counts))} runs of "
            f"{side.program or 'its kernels'}, depending on the trial. "
            "Put jax.profiler.StepTraceAnnotation around each step."
        )
        yield Caveat(kind="unclear_steps", message=message)
    step_s = sum(window.step_s for window in windows)
    if windows and sum(window.overall_step_s for window in windows) > _MUCH_LONGER * step_s:
        message = (
            f"Much of the profile of {side.name} lies before the first start of {side.program or 'its step'} or after "
            "the last, and is not in the split. If every step has that wait or work, profile more steps."
        )
        yield Caveat(kind="time_left_out", message=message)
    if any(breakdown.has_dropped_events for breakdown in breakdowns):
        message = f"The profiler of {side.name} dropped events, whose time counts as idle. Profile fewer steps."
        yield Caveat(kind="dropped_events", message=message)


def notes_on(side: Side) -> Iterator[str]:
    """Yield what a reader must know of how the side's profile was split."""
    for breakdown in list(side.breakdowns.values())[:1]:
        window = breakdown.windows[0]
        if window.is_whole and not breakdown.has_marked_steps:
            runs = "one run" if window.runs_per_step == 1 else f"{window.runs_per_step} runs"
            yield (
                f"No StepTraceAnnotation marks the steps of {side.name}, so a step is taken to be {runs} of "
                f"{window.program or 'its kernels'}."
            )
        parts = breakdown.split.parts
        if parts["idle"] > max(breakdown.split.step_s / 5, 5 * parts["input"]):
            yield (
                f"The devices of {side.name} are idle for {parts['idle'] / breakdown.split.step_s:.0%} of a step. If "
                'that is a wait for input, put jax.profiler.TraceAnnotation("input") around it.'
            )


def _shares(seconds: Seconds) -> list[Share]:
    return [
        Share(name=label.name, seconds=value, scope=label.scope, part=label.part) for label, value in seconds.items()
    ]


def _largest(seconds: Seconds) -> list[Share]:
    return sorted(_shares(seconds), key=lambda share: -share.seconds)[:MOST_ROWS]

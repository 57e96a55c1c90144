"""What a trial's log shows besides its figures. Caveats are drawn from this, so it holds facts and no judgement."""

from typing import NamedTuple

from pydantic import Field

from benchmarks.record import Record

SLOW = 1.25
"""A step is slow if it takes more than this many times the median."""


class LossPoint(NamedTuple):
    """The losses of some neighbouring steps."""

    first_step: int
    """A multiple of the curve's `width`."""
    steps: int
    mean: float
    peak: float

    def merged(self, other: "LossPoint") -> "LossPoint":
        steps = self.steps + other.steps
        mean = self.mean * (self.steps / steps) + other.mean * (other.steps / steps)
        return LossPoint(self.first_step, steps, mean, max(self.peak, other.peak))


class LossCurve(Record):
    """A trial's losses in a few points. A short trial has one for each step."""

    width: int = 1
    """How many step numbers each point covers. It is a power of two, so any two curves can be brought to one width."""
    points: tuple[LossPoint, ...] = ()

    def widened(self, width: int) -> "LossCurve":
        points: dict[int, LossPoint] = {}
        for point in self.points:
            first_step = point.first_step - point.first_step % width
            held = points.get(first_step)
            points[first_step] = held.merged(point) if held else point._replace(first_step=first_step)
        return LossCurve(width=width, points=tuple(points.values()))


class Evidence(Record):
    """A summary that an earlier version stored has none."""

    chip_s_per_token: float | None = None
    """The total chip time of the timed steps, over their total tokens."""
    slow_steps: int = 0
    """How many timed steps took much longer than the usual one."""
    slow_step_effect: float = 0
    """The fraction by which one such step, more or fewer, would move the mean."""
    longest_warmup: int = 0
    """The most steps that any attempt took to settle."""
    drift: float = 0
    """If the timed steps never settled, how much slower the late ones were than the early ones. 0.1 means 10%."""
    unlogged_share: float = 0
    """The time that the lines' times show beyond the logged seconds, as a fraction of those seconds."""
    after_last_step_s: float = 0
    """The time from the last step's line to the trial's end."""
    is_timed_by_lines: bool = False
    is_asynchronous: bool = False
    """Most steps logged almost no time, and a later step logged it for them."""
    is_buffered: bool = False
    """The steps are timed by their lines, and those arrived in bursts."""
    missing_steps: int = 0
    """How many step lines the holes in the step numbers would have held."""
    late_start: int | None = None
    """The first step, if the trial began there and so made fewer steps than were asked for."""
    rewinds: int = 0
    """How often the trainer went back to an earlier step without a restart."""
    untimed: dict[str, int] = Field(default_factory=dict)
    """How many steps were left out because their lines said so, by reason: ramp_up, fewer_slices or profiled."""
    devices: int | None = None
    """The number of JAX devices that the trainer logged. If attempts differ, it is the lowest."""
    unreadable_metrics: dict[str, str] = Field(default_factory=dict)
    """For each metric whose pattern found something that is not a finite number, the first such text."""
    log_differs: tuple[str, ...] = ()
    """For each param that an imported log states otherwise than the recipe does, a phrase that says how."""
    maybe_one_run: bool = False
    """Its imported log may be another host's log of another trial."""
    cache_error: str | None = None
    """The first reason that JAX gave for not reading or not writing the compile cache."""
    loss_curve: LossCurve = Field(default_factory=LossCurve)

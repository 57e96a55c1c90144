"""These recipe keys name the numbers that a trial yields, and the one that verdicts go by."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, field_validator

from benchmarks.record import Record
from runner.settings import Section, Text

Better = Literal["lower", "higher"]
Reduce = Literal["mean", "median", "min", "max", "sum", "last"]
LABEL_SEPARATOR = "/"


class MetricInfo(Record):
    """All that is needed to show a metric, and to say whether a change in it is good."""

    name: str
    unit: str = ""
    better: Better = "lower"

    @property
    def words(self) -> str:
        """The metric as a sentence names it."""
        return _WORDS.get(self.name, self.name)

    def change(self, ratio: float) -> float:
        """Return the fraction by which the metric itself differs. `ratio` is of costs, so above 1 is always worse."""
        if self.better == "higher":
            return 1 / ratio - 1
        return ratio - 1

    def change_text(self, ratio: float) -> str:
        """Return a ratio of costs in words, such as `-20.0% bandwidth`."""
        return f"{self.change(ratio):+z.1%} {self.words}"

    def value_text(self, value: float) -> str:
        """Return a value with its unit."""
        return f"{value:.4g} {self.unit}".strip()


CHIP_TIME = MetricInfo(name="chip_time")
"""Its unit depends on what is known: chip-seconds for each token, or else seconds for each step."""
WORKED_OUT_METRICS = {
    "chip_time": CHIP_TIME,
    "first_step": MetricInfo(name="first_step", unit="s"),
    "goodput": MetricInfo(name="goodput", better="higher"),
    "recovery": MetricInfo(name="recovery", unit="s"),
}
"""These come from a trial's steps and events."""
LOGGED_METRICS = {
    "peak_memory": MetricInfo(name="peak_memory", unit="GiB"),
    "checkpoint_save": MetricInfo(name="checkpoint_save", unit="s"),
    "checkpoint_restore": MetricInfo(name="checkpoint_restore", unit="s"),
}
"""These come from lines that the trainer knows. A recipe may give a pattern of its own for them."""
BUILT_IN_METRICS = {**WORKED_OUT_METRICS, **LOGGED_METRICS}
_WORDS = {
    "chip_time": "chip time for the same work",
    "first_step": "time to the first step",
    "recovery": "time to recover",
    "peak_memory": "peak memory",
    "checkpoint_save": "time to save a checkpoint",
    "checkpoint_restore": "time to restore a checkpoint",
}


class Metric(Section):
    """A number that is read from the first trainer process's output."""

    pattern: Text
    """A regular expression with the group `value`. With a group `label` too, each label gives a figure of its own."""
    unit: str = ""
    """It is shown beside every figure."""
    better: Better
    """The direction that counts as `faster`."""
    reduce: Reduce = "mean"
    """How the values of one trial become one figure."""

    @field_validator("pattern")
    @classmethod
    def _pattern_has_its_groups(cls, pattern: str) -> str:
        try:
            groups = set(re.compile(pattern).groupindex)
        except re.error as error:
            raise ValueError(f"It is not a regular expression: {error}") from None
        if "value" not in groups or groups - {"value", "label"}:
            raise ValueError("It needs the group (?P<value>...), and the only other that it may name is `label`")
        return pattern


def _metric_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w-]*", name):
        raise ValueError("A metric's name has only letters, digits, underscores and hyphens")
    if name in WORKED_OUT_METRICS:
        raise ValueError(f"slicebench works out {name} itself. Give your metric another name")
    return name


class MetricKeys(Section):
    metrics: dict[Annotated[str, AfterValidator(_metric_name)], Metric] = Field(default_factory=dict)
    """Numbers to read from the log, by name."""
    compare_by: Text = "chip_time"
    """The metric that verdicts go by: one of `metrics`, such as `bandwidth` or `bandwidth/1GiB`, or chip_time,
    first_step, goodput, recovery, peak_memory, checkpoint_save or checkpoint_restore."""

    def metric_info(self, name: str) -> MetricInfo:
        """Return the unit and the direction of a metric, whose name may end in a label."""
        base_name = without_label(name)
        own = self.metrics.get(base_name)
        if own:
            return MetricInfo(name=name, unit=own.unit, better=own.better)
        return BUILT_IN_METRICS.get(base_name, MetricInfo(name=name))

    @property
    def compared_metric(self) -> MetricInfo:
        return self.metric_info(self.compare_by)


def without_label(name: str) -> str:
    """Return `bandwidth` for `bandwidth/1GiB`."""
    return name.partition(LABEL_SEPARATOR)[0]

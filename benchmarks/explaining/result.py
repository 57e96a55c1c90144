"""This module defines what `why` answers. `--json` prints it, and the tables and charts are made from it."""

from collections.abc import Sequence
from typing import Any

from pydantic import Field

from benchmarks.record import Record
from benchmarks.verdicts.caveats import Caveat
from benchmarks.verdicts.compare import Comparison, Difference


class Share(Record):
    """The seconds of a step that go to one part, phase, scope or op."""

    name: str
    seconds: float
    scope: str | None = None
    part: str | None = None
    """Only an op has a scope and a part."""


class Change(Record):
    """How the seconds of a step that go to one thing differ from the baseline's."""

    name: str
    baseline_s: float
    variant_s: float
    change_s: float
    ci95: tuple[float | None, float | None] = (None, None)
    """The interval of `change_s`. It is corrected for the number of changes in its list, and of variants."""
    stands_out: bool = False
    """Whether it is beyond the noise, and large enough to matter."""
    scope: str | None = None
    part: str | None = None


class SideProfile(Record):
    """Where the time of one side goes, as the mean over its trials."""

    name: str
    platform: str
    program: str | None
    """The main program, by whose starts the steps were found."""
    trials: int
    devices: int
    steps: int
    """The whole steps that were split in its first trial."""
    step_s: float
    parts: Sequence[Share]
    """They add up to `step_s`."""
    phases: Sequence[Share]
    scopes: Sequence[Share]
    ops: Sequence[Share]
    waits: Sequence[Share]
    """What the trainer's thread did while the devices ran no program. Like scopes and ops, these are the largest."""
    categories: dict[str, float]
    """Seconds of self time in all its files, summed over devices."""
    files: Sequence[str]
    xprof: str
    """The command that opens its first file in XProf."""
    xprof_url: str | None = None
    """The address to visit then, if the file does not lie where XProf looks by itself."""


class Count(Record):
    """A figure of both sides' compiled programs, such as their fusions."""

    name: str
    baseline: int
    variant: int


class CollectiveChange(Record):
    kind: str
    count: Count
    bytes: Count
    asynchronous: Count


class ProgramChange(Record):
    """How the compiled programs differ, by their HLO dumps."""

    name: str
    differs: bool
    answer: str
    collectives: Sequence[CollectiveChange]
    fusions: Count
    matmuls: Count
    recomputed_ops: Count
    peak_memory_bytes: Count | None
    other_memory_bytes: Sequence[Count] = ()
    """The memory spaces besides the device's main one, such as the host's."""
    other_programs: Sequence[str] = ()
    """The other dumped programs that differ, with the largest first. One of the step's name is an earlier compile."""
    notes: Sequence[str] = ()
    files: tuple[str, str]
    """The baseline's dump and the variant's."""


class Explanation(Record):
    """Why one variant differs from its baseline. With no profile of either side, it has no step and no parts."""

    name: str
    baseline: str
    answer: str = ""
    part: str | None = None
    """The part that holds most of the change, if it stands out from the noise."""
    verdict: str | None = None
    """The run's verdict, which comes from the steps that were not profiled."""
    comparison: Comparison | None = Field(default=None, exclude=True)
    baseline_step_s: float | None = None
    step_s: float | None = None
    change_s: float | None = None
    ci95: tuple[float | None, float | None] = (None, None)
    parts: Sequence[Change] = ()
    """Their changes add up to `change_s`."""
    phases: Sequence[Change] = ()
    scopes: Sequence[Change] = ()
    ops: Sequence[Change] = ()
    waits: Sequence[Change] = ()
    """This and the two above have those that moved most."""
    program: ProgramChange | None = None
    flags: Sequence[Difference] = ()
    """The flags that differ."""
    caveats: Sequence[Caveat] = ()


class WhyResult(Record):
    """Where the time of a step goes, and where variants differ from their baselines."""

    run: str | None = None
    answer: str
    """One sentence that can stand alone. With several variants, it is that of the largest change."""
    variants: Sequence[Explanation] = ()
    """Those that have a baseline, with the largest change first."""
    sides: Sequence[SideProfile] = ()
    categories: dict[str, float] = Field(default_factory=dict)
    """The categories of the one side, if there is only one."""
    caveats: Sequence[Caveat] = ()
    """The reasons to doubt any side's own split."""
    notes: Sequence[str] = ()

    def as_json(self) -> dict[str, Any]:
        """Return what `slicebench why --json` prints."""
        return self.model_dump(mode="json")

"""These recipe keys say how many trials to spend, and on what. They hold for the whole run."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Discriminator, Field, JsonValue, StrictFloat, StrictInt, Tag, model_validator

from benchmarks.spec.keys.values import Words
from runner.settings import Positive, Section, Switch, Text

Number = StrictInt | StrictFloat
Repeats = Annotated[int, Field(ge=1, le=10_000)]
ChipHours = Annotated[float, Field(gt=0, allow_inf_nan=False, strict=True)]


def _whole_or_auto(repeats: Any) -> Any:
    is_a_count = type(repeats) is int and 1 <= repeats <= 10_000
    if not is_a_count and repeats not in (None, "auto"):
        raise ValueError("It must be a whole number from 1 to 10,000, or auto")
    return repeats


class Range(Section):
    """The values from `low` to `high`. They are whole numbers if `low`, `high` and `step` all are."""

    low: Number
    """The least value."""
    high: Number
    """The greatest value."""
    step: Number | None = None
    """By default 1 for whole numbers; other ranges are cut into 32 steps."""
    log: Switch = False
    """Space the values by equal factors."""

    @model_validator(mode="after")
    def _holds_values(self) -> Self:
        if not -1e15 < self.low < self.high < 1e15:
            raise ValueError("low must be below high, and both within 1e15 of 0")
        if self.step is not None and not (self.high - self.low) / 1e15 < self.step <= self.high - self.low:
            raise ValueError("step must be above 0, and at most high - low")
        if self.log and (self.low <= 0 or self.step is not None):
            raise ValueError("With log, low must be above 0, and there is no step")
        return self


def _kind_of_values(values: Any) -> str:
    return "(range)" if isinstance(values, dict | Range) else "(choices)"


_TaggedRange = Annotated[Range, Tag("(range)")]
_TaggedChoices = Annotated[list[JsonValue], Field(min_length=1), Tag("(choices)")]


def _refuse_nested_values(values: Any) -> Any:
    if isinstance(values, list | tuple) and any(isinstance(value, dict | list) for value in values):
        raise ValueError("A flag's value is text, a number, true or false. null leaves the flag out")
    return values


ParamValues = Annotated[_TaggedChoices | _TaggedRange, Discriminator(_kind_of_values)]
FlagValues = Annotated[ParamValues, BeforeValidator(_refuse_nested_values)]


class Tune(Section):
    """What `slicebench flags tune` may change, and what it may spend. Values are a list, or {low, high}."""

    on_off: Words = ()
    """Flags to try with and without, each as [ROLE:]--name=value."""
    bundles: Words = ()
    """Bundles to try with and without, each as [ROLE:]NAME."""
    flags: dict[Text, FlagValues] = Field(default_factory=dict)
    """Values by [ROLE:]NAME. null leaves the flag out."""
    neuron_cc_flags: dict[Text, FlagValues] = Field(default_factory=dict)
    """Values by name. true is the flag with no value; false and null leave it out."""
    params: dict[Text, ParamValues] = Field(default_factory=dict)
    """Values by the name of the trainer's param."""
    trials: Positive | None = None
    """The most trials to run, with those that confirm the winner. By default 30, unless `chip_hours` is set."""
    chip_hours: ChipHours | None = None
    """The most chip-hours to spend."""
    use_compiler: Switch = True
    """Skip the points whose flags the real compiler refuses."""


class ExperimentKeys(Section):
    repeats: Annotated[Repeats | Literal["auto"] | None, BeforeValidator(_whole_or_auto)] = None
    """Trials for each variant: by default 1, and 5 or more for --ab and experiments. `auto` stops at a verdict."""
    max_repeats: Annotated[int, Field(ge=3, le=10_000, strict=True)] = 30
    """With `repeats: auto`, give up on a verdict after this many trials of each variant."""
    goal: Literal["compare", "best"] = "compare"
    """`compare` judges each variant against its baseline. `best` races the variants to find the best one."""
    chip_hours: ChipHours | None = None
    """The run stops before it has spent this many chip-hours, and gives its best answer so far."""
    share_allocation: Switch = False
    """On a cluster, run a round's trials one after another in one JobSet."""
    tune: Tune = Field(default_factory=Tune)

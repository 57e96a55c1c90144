"""These classes validate every recipe, whether it is in YAML, JSON or Python. They also give the JSON Schema."""

import re
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Discriminator, Field, JsonValue, Tag, field_validator

from benchmarks.spec.keys.artifacts import ArtifactKeys
from benchmarks.spec.keys.checks import Checks
from benchmarks.spec.keys.compile_cache import CompileCacheKeys
from benchmarks.spec.keys.estimates import EstimateKeys
from benchmarks.spec.keys.experiments import ExperimentKeys
from benchmarks.spec.keys.flag_edits import FlagEdits, OwnBundleOrItsFlags, XlaFlags
from benchmarks.spec.keys.mesh import MeshKeys
from benchmarks.spec.keys.metrics import MetricKeys
from benchmarks.spec.keys.notify import NotifyKey
from benchmarks.spec.keys.own_code import OwnCodeKeys
from benchmarks.spec.keys.prices import Prices
from benchmarks.spec.keys.reference import ReferenceKeys
from benchmarks.spec.keys.soak import SoakKeys
from benchmarks.spec.keys.values import Duration, Fraction, FromEnv, VariableName, Word, Words
from benchmarks.spec.limits import check_size
from runner.hardware.accelerators import Accelerator, find_accelerator
from runner.settings import Cluster, Count, Pathways, Positive, Text
from runner.workload import Framework, FromSecret
from xla_flags.routing import Role

Params = dict[Text, JsonValue]
STEP_GROUPS = ("step", "seconds", "loss", "tokens_per_s", "tflops_per_s")


def _kind_of_value(value: Any) -> str:
    if isinstance(value, FromEnv) or (isinstance(value, dict) and "from_env" in value):
        return "(from_env)"
    if isinstance(value, dict | FromSecret):
        return "(secret)"
    return "(text)"


def _canonical_accelerator(name: str) -> str:
    return find_accelerator(name).name


EnvSetting = Annotated[
    Annotated[Word, Tag("(text)")] | Annotated[FromEnv, Tag("(from_env)")] | Annotated[FromSecret, Tag("(secret)")],
    Discriminator(_kind_of_value),
]
Env = dict[VariableName, EnvSetting | None]


class PathwaysSettings(Pathways):
    params: Params = Field(default_factory=dict)
    """Params that apply under Pathways alone, over `params`."""


class VariantKeys(
    ArtifactKeys, CompileCacheKeys, OwnCodeKeys, MeshKeys, MetricKeys, SoakKeys, EstimateKeys, ReferenceKeys
):
    """The recipe keys that can differ between variants."""

    trainer: Text | None = None
    """By default `command` if there is a command, the model's trainer if there is a model, and else `builtin`."""
    model: Text | None = None
    """A name from `slicebench models`. The model brings params and flags."""
    command: tuple[Word, ...] | None = None
    """For `trainer: command`: the argv, passed on exactly."""
    image: Text | None = None
    python: Text | None = None
    """The Python that runs the trainer. By default slicebench's own on this machine, and python3 in a pod."""
    accelerator: Annotated[str, AfterValidator(_canonical_accelerator)] = "cpu-1x1"
    """The hardware of one slice, such as v6e-256, v5p-4x4x8, h100-80gb-8, trn2.48xlarge, or cpu-HOSTSxDEVICES."""
    slices: Annotated[Positive, Field(le=100_000)] = 1
    """The number of slices. For GPU and Trainium, it is the number of hosts."""
    containers_per_host: Annotated[Positive, Field(le=2)] = 1
    """With 2, each Ironwood host runs two trainers under McJAX, one for each NUMA node and its two chips."""
    framework: Framework = "mcjax"
    output_dir: Text | None = None
    """Each trial writes to a folder of its own below it, the same across restarts."""
    cluster: Cluster = Field(default_factory=Cluster)
    pathways: PathwaysSettings = Field(default_factory=PathwaysSettings)
    params: Params = Field(default_factory=dict)
    """The trainer's own settings. null takes away one that the model or a base recipe set."""
    env: Env = Field(default_factory=dict)
    """The trainer's variables: text, {from_env: NAME} or {secret: NAME, key: KEY}."""
    role_env: dict[Role, Env] = Field(default_factory=dict)
    """Variables for one role, such as Pathways' workers."""
    xla_flags: XlaFlags = Field(default_factory=XlaFlags)
    neuron_cc_flags: FlagEdits = Field(default_factory=FlagEdits)
    bundles: dict[Text, OwnBundleOrItsFlags] = Field(default_factory=dict)
    """Your own bundles, by name."""

    steps: Positive | None = None
    """The number of steps. By default it is 20, except that a `command` may take any number."""
    warmup_steps: Count = 2
    """The first steps of each attempt, which are left out of the step time."""
    step_pattern: Text | None = None
    """A regular expression with the group `step`, and any of `seconds`, `loss`, and for each JAX device `tokens_per_s`
    and `tflops_per_s`."""
    tokens_per_step: Positive | None = None
    """The tokens of one step over all chips, for a trainer that does not log its tokens per second."""
    max_restarts: Count = 0
    fatal_exit_codes: tuple[Annotated[int, Field(ge=1, le=255)], ...] = ()
    """Exit statuses that end a trial without spending its restarts."""
    time_limit: Duration | None = None
    grace_period: Duration = 30
    """The time between SIGTERM and SIGKILL."""

    def env_of(self, role: Role) -> Env:
        """Return the variables of a role. Only the trainer gets those of `env`."""
        of_role = self.role_env.get(role, {})
        if role == "trainer":
            return {**self.env, **of_role}
        return dict(of_role)

    @field_validator("step_pattern")
    @classmethod
    def _pattern_has_its_groups(cls, pattern: str | None) -> str | None:
        if not pattern:
            return pattern
        try:
            groups = set(re.compile(pattern).groupindex)
        except re.error as error:
            raise ValueError(f"It is not a regular expression: {error}") from None
        if "step" not in groups or groups - set(STEP_GROUPS):
            raise ValueError(
                "It needs the group (?P<step>...), and may also name seconds, loss, and each device's tokens_per_s "
                "and tflops_per_s. For a count of tokens, set `tokens_per_step`"
            )
        return pattern


class Settings(VariantKeys):
    """The settings of one variant, once they are resolved. This is what the store holds."""

    trainer: str = ""
    trainer_options: Any = Field(None, exclude=True)
    """The trainer's own section of the recipe, as an instance of its `options` class, if it has one."""
    secrets_in_text: tuple[str, ...] = ()
    """The variables whose placeholders stand in its texts. This key makes an older reader refuse the run."""
    unknown_hardware: Any = Field(None, exclude=True)
    """An Accelerator with the size that a stored run gave, if this version does not know its `accelerator`."""

    @property
    def hardware(self) -> Accelerator:
        return self.unknown_hardware or find_accelerator(self.accelerator)

    def as_recipe_keys(self, exclude_defaults: bool = False) -> dict[str, Any]:
        """Return the settings as JSON data, with the trainer's options under the trainer's name."""
        keys = self.model_dump(mode="json", exclude_defaults=exclude_defaults, exclude={"secrets_in_text"})
        if self.trainer_options is not None:
            section = self.trainer_options.model_dump(mode="json", exclude_defaults=exclude_defaults)
            if section:
                keys[self.trainer] = section
        return keys


class Recipe(VariantKeys, ExperimentKeys):
    """What to measure: base settings, and a matrix over them."""

    # Each trainer may add a section to these keys: see trainers/sections.py.

    name: Text | None = None
    """By default the file's name."""
    description: str = ""
    extends: Words = ()
    """Recipes to start from: paths relative to this file, or names of bundled recipes."""
    matrix: dict[Text, list[Any] | dict[Text, Any]] = Field(default_factory=dict)
    """Values, or values by name, for any setting by its dotted path. `exclude` lists cells to leave out."""
    compare: Text | None = None
    """The axis that verdicts go along, against its first value. By default the first axis."""
    margin: Fraction = 0.01
    """A difference within this fraction counts as the same."""
    loss_tolerance: Fraction = 0.01
    """A variant whose last loss is further than this from its baseline's is marked."""
    max_parallel: Positive | None = None
    """How many trials may hold chips at once, on a cluster. By default 1, or as many as `max_chips` allows."""
    max_chips: Positive | None = None
    models: dict[Text, dict[str, Any]] = Field(default_factory=dict)
    """Your own models, by name."""
    xpk_storage: tuple[Text, ...] | None = None
    """On a cluster, mount these Storage objects of xpk's, and those that are marked auto_mount."""
    needs: dict[Text, str | None] = Field(default_factory=dict)
    """Keys, by their dotted paths, and flags that must be given before a real run, each with an explanation."""
    prices: Prices = Field(default_factory=dict)
    """The price of one chip-hour for each kind of chip, in any one currency, such as {v6e: 2.7}."""
    check: Checks = Field(default_factory=Checks)
    """What `slicebench check` and `run --check` let pass."""
    notify: NotifyKey = None
    """Who gets a message with the run's answer, and when."""

    # The size is not checked by a validator, since pydantic's error would print the whole input.

    def __new__(cls, /, **keys: Any) -> Self:
        check_size(keys, "the recipe")
        return super().__new__(cls)

    @classmethod
    def model_validate(cls, obj: Any, **options: Any) -> Self:
        check_size(obj, "the recipe")
        return super().model_validate(obj, **options)


class Site(Recipe):
    """The site's config file: defaults for every recipe."""

    store: Text | None = None

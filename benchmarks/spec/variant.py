"""A variant is one cell of the matrix, fully resolved. It is stored, and needs no recipe to run again."""

from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Self

from pydantic import Field

from benchmarks.record import Record
from benchmarks.spec.keys.flag_edits import OwnBundle
from benchmarks.spec.recipe import Settings
from benchmarks.spec.secrets import without_secrets
from runner.hardware.accelerators import Accelerator
from runner.names import digest, slug
from runner.workload import is_stand_in
from xla_flags import BUNDLES, Bundle, Edit, FlagSet, Target, resolve
from xla_flags.bundles import fold
from xla_flags.routing import VARIABLES

if TYPE_CHECKING:
    from xla_flags.commands import CommandFlags

    ReadCommand = CommandFlags | None
else:
    ReadCommand = Any  # The shell's interpreter is imported only where a command needs it.

_KEYS_THAT_BECOME_FLAGS = ("xla_flags", "neuron_cc_flags", "bundles")


class Variant(Record):
    name: str
    axes: dict[str, Any]
    """Its value on each axis."""
    settings: Settings
    """The model's params are merged in, the flag edits are in `edits`, and secrets are references."""
    edits: tuple[Edit, ...] = ()
    flags: FlagSet = FlagSet()
    baseline: str | None = None
    """The name of the variant that it is compared with."""
    param_notes: tuple[str, ...] = ()
    """Which params overrode which."""
    cautions: tuple[str, ...] = ()
    """Warnings that were found while it was resolved, such as a model that was tuned for another chip."""
    blockers: tuple[str, ...] = ()
    """Why its model cannot really run like this."""
    left_out_together: tuple[str, ...] = ()
    """The parts that an ablation's last test leaves out. 0.1.0 cannot read such an ablation, and this tells it so."""
    is_mesh_blocked: bool = Field(False, exclude=True)
    """One of `blockers` already says that the model's own mesh does not fit."""
    rewritten_variables: tuple[str, ...] = ()
    """The command sets these flag variables. Its own flags are in `edits`, and a trial's command gets the result."""
    overwriting_files: tuple[str, ...] = ()
    """The command names these files, which overwrite a flag variable that the run sets. It may not use them."""
    command_flags: ReadCommand = Field(None, exclude=True, repr=False)
    """What planning found that the command does with flags. A stored variant does not have it."""
    unknown: dict[str, Any] = Field(default_factory=dict, exclude=True)
    """The stored settings that this version does not know, by their dotted paths."""

    @property
    def id(self) -> str:
        return f"{slug(self.name)[:40]}-{digest(self.name)}".lstrip("-")

    @property
    def accelerator(self) -> Accelerator:
        return self.settings.hardware

    @property
    def chips(self) -> int:
        return self.accelerator.chips * self.settings.slices

    @property
    def devices(self) -> int:
        return self.accelerator.devices * self.settings.slices

    @property
    def stand_in(self) -> bool:
        return is_stand_in(self.settings.framework, self.accelerator)

    @property
    def kind_of_trial(self) -> str:
        """Variants that agree in this do the same work on the same hardware, so their trials should vary alike."""
        settings = self.settings
        work = [settings.trainer, settings.model, settings.steps, settings.duration, settings.compare_by]
        hardware = [settings.accelerator, settings.slices, settings.framework]
        return "/".join(str(part or "") for part in [*hardware, *work])

    def edited(self, edits: Iterable[Edit], **changes: Any) -> Self:
        """Return this variant after further flag edits."""
        all_edits = (*self.edits, *edits)
        return self.model_copy(update={"edits": all_edits, "flags": flags_for(self.settings, all_edits), **changes})

    def setting_facts(self, prepared: Callable[[dict[str, Any]], dict[str, Any]] = without_secrets) -> dict[str, Any]:
        """Return every setting that can bear on a measurement, by its dotted path. Flags are not among them.

        `prepared` is applied to the settings first. By default it takes out the secrets that earlier releases stored.
        """
        keys = prepared(self.settings.as_recipe_keys())
        for key in _KEYS_THAT_BECOME_FLAGS:
            del keys[key]
        del keys["reference"]
        del keys["artifacts"]
        if self.settings.framework != "pathways" or self.stand_in:
            del keys["pathways"]
        for env in (keys["env"], *keys["role_env"].values()):
            for variable in VARIABLES:
                env.pop(variable, None)  # It is there only to be set, empty, where there are no flags.
        return {**_by_dotted_path(keys), **_by_dotted_path(self.unknown)}

    def flag_facts(self) -> dict[str, str]:
        """Return the text of each flag, by its role and name."""
        return {f"{flag.role} flag {flag.name}": flag.text for flag in self.flags.flags}

    def facts(self) -> dict[str, Any]:
        """Return the settings and the flags as one flat map, for telling two variants apart."""
        return {**self.setting_facts(), **self.flag_facts()}


def all_bundles(own_bundles: Mapping[str, OwnBundle]) -> Mapping[str, Bundle]:
    """Return the built-in bundles together with a recipe's own."""
    bundles = dict(BUNDLES)
    for name, bundle in own_bundles.items():
        bundles[fold(name)] = bundle.named(fold(name))
    return bundles


def target_of(settings: Settings) -> Target:
    """Return what decides where flags go: the platform, and whether real Pathways runs."""
    accelerator = settings.hardware
    on_pathways = settings.framework == "pathways" and not is_stand_in(settings.framework, accelerator)
    return Target(accelerator.platform, on_pathways)


def flags_for(settings: Settings, edits: tuple[Edit, ...]) -> FlagSet:
    """Return the flags that the edits give under these settings."""
    return _resolve_once(edits, target_of(settings), tuple(settings.bundles.items()))


@lru_cache(maxsize=256)
def _resolve_once(edits: tuple[Edit, ...], target: Target, own_bundles: tuple[tuple[str, OwnBundle], ...]) -> FlagSet:
    """Most variants of a matrix have the same edits, so they share one FlagSet."""
    return resolve(edits, target, all_bundles(dict(own_bundles)))


def _by_dotted_path(data: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in data.items():
        if isinstance(value, dict):
            flat |= _by_dotted_path(value, f"{prefix}{key}.")
        elif value is not None:
            flat[prefix + key] = value
    return flat

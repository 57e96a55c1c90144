"""A variant is one cell of the matrix, fully resolved. It is stored, and needs no recipe to run again."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any, Self

from pydantic import Field

from benchmarks.record import Record
from benchmarks.spec.keys.flag_edits import OwnBundle
from benchmarks.spec.recipe import Settings
from runner.hardware.accelerators import Accelerator
from runner.names import digest, slug
from runner.workload import is_stand_in
from xla_flags import BUNDLES, Bundle, Edit, FlagSet, Target, resolve
from xla_flags.bundles import fold


class Variant(Record):
    name: str
    axes: dict[str, Any]
    """Its value on each axis."""
    settings: Settings
    """With the model's params merged in. Its flag edits are in `edits`, and secrets are references."""
    edits: tuple[Edit, ...] = ()
    flags: FlagSet = FlagSet()
    baseline: str | None = None
    """The name of the variant that it is compared with."""
    param_notes: tuple[str, ...] = ()
    """Which params overrode which."""
    cautions: tuple[str, ...] = ()
    """What its model warns of."""
    blockers: tuple[str, ...] = ()
    """Why its model cannot really run like this."""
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

    def edited(self, edits: Iterable[Edit], **changes: Any) -> Self:
        """This variant after further flag edits."""
        all_edits = (*self.edits, *edits)
        return self.model_copy(update={"edits": all_edits, "flags": flags_for(self.settings, all_edits), **changes})

    def facts(self) -> dict[str, Any]:
        """All that can bear on a measurement, flat, for telling two variants apart."""
        settings = self.settings.model_dump(mode="json", exclude={"xla_flags", "neuron_cc_flags", "bundles"})
        if self.settings.framework != "pathways" or self.stand_in:
            del settings["pathways"]
        flags = {f"{flag.role} flag {flag.name}": flag.text for flag in self.flags.flags}
        return {**_flat(settings), **_flat(self.unknown), **flags}


def all_bundles(own: Mapping[str, OwnBundle]) -> Mapping[str, Bundle]:
    return {**BUNDLES, **{fold(name): bundle.named(fold(name)) for name, bundle in own.items()}}


def target_of(settings: Settings) -> Target:
    accelerator = settings.hardware
    on_pathways = settings.framework == "pathways" and not is_stand_in(settings.framework, accelerator)
    return Target(accelerator.platform, on_pathways)


def flags_for(settings: Settings, edits: tuple[Edit, ...]) -> FlagSet:
    return _resolved(edits, target_of(settings), tuple(settings.bundles.items()))


@lru_cache(maxsize=256)
def _resolved(edits: tuple[Edit, ...], target: Target, own: tuple[tuple[str, OwnBundle], ...]) -> FlagSet:
    return resolve(edits, target, all_bundles(dict(own)))


def _flat(data: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in data.items():
        if isinstance(value, dict):
            flat |= _flat(value, f"{prefix}{key}.")
        elif value is not None:
            flat[prefix + key] = value
    return flat

"""Apply edits in order, and remember who set, overrode and removed what."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Literal, NamedTuple

from xla_flags.bundles import BUNDLES, Bundle, find_bundle, is_bundle
from xla_flags.parsing import Flag, canonical, parse_flags, parse_neuron_flags
from xla_flags.routing import Channel, Role, Target, variable_value

# XLA appends to these when they are repeated.
LIST_VALUED = frozenset({"xla_disable_hlo_passes", "xla_enable_hlo_passes_only", "xla_backend_extra_options"})

Action = Literal["add", "add_bundle", "remove", "remove_bundle"]

SetBy = Literal["model", "command", "flag_option", "other"]
"""An edit comes from a model of the catalogue, the user's command, the option --add-xla-flag, or anywhere else."""

# pydantic leaves out a field with this metadata. Stored runs and JSON have only the `origin`, which is for people.
_NOT_STORED = {"exclude": True}


@dataclass(frozen=True)
class Edit:
    """An edit is one change to the flags. `remove` takes a name, `name=value`, a glob, or the name of a bundle."""

    action: Action
    what: str
    origin: str
    role: Role | None = None
    channel: Channel | None = None
    set_by: SetBy = field(default="other", kw_only=True, repr=False, metadata=_NOT_STORED)

    def __str__(self) -> str:
        action = self.action.replace("_", " ")
        if self.role:
            return f"{action} {self.role}:{self.what}"
        return f"{action} {self.what}"


@dataclass(frozen=True)
class PlacedFlag:
    """This is a flag in the place where it is read, with a record of how it got there."""

    role: Role
    channel: Channel
    name: str
    text: str
    origin: str
    bundle: str | None = None
    overrode: tuple[str, ...] = ()

    @property
    def source(self) -> str:
        return _source(self.origin, self.bundle)


@dataclass(frozen=True)
class FlagSet:
    """These are the flags of one workload, in order, with one value for each name in each place."""

    flags: tuple[PlacedFlag, ...] = ()
    removed: tuple[str, ...] = ()
    skipped: tuple[Edit, ...] = ()
    """These edits are for a role or compiler that the target lacks, or they found nothing to remove."""
    warnings: tuple[str, ...] = ()
    set_by: Mapping[str, tuple[SetBy, ...]] = field(
        default_factory=dict, kw_only=True, compare=False, repr=False, metadata=_NOT_STORED
    )
    """This says who set each flag, by its text. The members of a list-valued flag may come from several places."""

    def args(self, role: Role) -> list[str]:
        return [flag.text for flag in self.flags if flag.role == role and flag.channel == "args"]

    def env(self, role: Role, placeholders: Mapping[str, str] | None = None) -> dict[str, str]:
        """Return the role's flag variables. Placeholders are filled in first, since their values may need quoting."""
        by_channel: dict[Channel, list[str]] = {}
        for flag in self.flags:
            if flag.role == role and flag.channel != "args":
                text = flag.text
                for placeholder, value in (placeholders or {}).items():
                    text = text.replace(placeholder, value)
                by_channel.setdefault(flag.channel, []).append(text)
        return {channel: variable_value(channel, texts) for channel, texts in by_channel.items()}

    def effect(self) -> frozenset[tuple[Role, Channel, str]]:
        """Return a value that is equal for two sets exactly when their workloads get the same flags."""
        return frozenset((flag.role, flag.channel, flag.text) for flag in self.flags)


def resolve(edits: Iterable[Edit], target: Target, bundles: Mapping[str, Bundle] = BUNDLES) -> FlagSet:
    """Apply the edits in order, and return the flags that a workload on `target` gets."""
    resolver = _Resolver(target, bundles)
    skipped = []
    for edit in edits:
        has_effect = resolver.apply(edit)
        if not has_effect:
            skipped.append(edit)
    flags = []
    set_by = {}
    for place, settings in resolver.places.items():
        if not settings:
            continue
        flag = _placed(place, settings)
        flags.append(flag)
        in_effect = settings if place.name in LIST_VALUED else settings[-1:]
        set_by[flag.text] = tuple(setting.set_by for setting in in_effect)
    return FlagSet(
        flags=tuple(flags),
        removed=tuple(resolver.removed),
        skipped=tuple(skipped),
        warnings=tuple(resolver.conflicts()),
        set_by=set_by,
    )


class _Place(NamedTuple):
    role: Role
    channel: Channel
    name: str


class _Setting(NamedTuple):
    flag: Flag
    origin: str
    bundle: str | None
    set_by: SetBy

    def __str__(self) -> str:
        return f"{self.flag} from {_source(self.origin, self.bundle)}"


@dataclass
class _Resolver:
    """The resolver keeps every setting of a flag, so that removing a bundle uncovers what the bundle overrode."""

    target: Target
    bundles: Mapping[str, Bundle]
    places: dict[_Place, list[_Setting]] = field(default_factory=dict)
    removed: list[str] = field(default_factory=list)

    def apply(self, edit: Edit) -> bool:
        """Apply the edit, and return whether it had an effect."""
        for_neuron = edit.channel == "NEURON_CC_FLAGS"
        if edit.action == "add_bundle":
            bundle = find_bundle(edit.what, self.bundles)
            return self._add(edit, bundle.parsed(), bundle.name, bundle.channel or edit.channel)
        if edit.action == "add":
            parse = parse_neuron_flags if for_neuron else parse_flags
            return self._add(edit, parse(edit.what), None, edit.channel)
        if edit.action == "remove_bundle" or is_bundle(edit.what, self.bundles):
            return self._remove_bundle(edit, find_bundle(edit.what, self.bundles).name)
        return self._remove(edit, for_neuron)

    def conflicts(self) -> Iterable[str]:
        """Yield a warning for each flag that one bundle sets and another overrides."""
        for place, settings in self.places.items():
            if len(settings) < 2 or place.name in LIST_VALUED:
                continue
            earlier, later = settings[-2:]
            if later.set_by == "model" and earlier.origin == later.origin:
                continue  # The model's author chose this order, so the user has nothing to mend.
            if earlier.bundle and later.bundle and earlier.flag.value != later.flag.value:
                yield f"Two bundles set {place.name}: {later} wins over {earlier}."

    def _add(self, edit: Edit, flags: Iterable[Flag], bundle: str | None, channel: Channel | None) -> bool:
        lacks_compiler = channel == "NEURON_CC_FLAGS" and self.target.platform != "neuron"
        lacks_role = edit.role and edit.role not in self.target.roles
        if lacks_compiler or lacks_role:
            return False
        for flag in flags:
            place = _Place(*self.target.route(flag.name, edit.role, channel), flag.name)
            for member in _members(flag):
                self.places.setdefault(place, []).append(_Setting(member, edit.origin, bundle, edit.set_by))
        return True

    def _remove_bundle(self, edit: Edit, bundle: str) -> bool:
        to_drop = {}
        for place, settings in self.places.items():
            to_drop[place] = [setting for setting in settings if setting.bundle == bundle]
        return self._drop(edit, to_drop)

    def _remove(self, edit: Edit, for_neuron: bool) -> bool:
        name, value = _selector(edit.what, for_neuron)
        to_drop = {}
        for place, settings in self.places.items():
            is_neurons = place.channel == "NEURON_CC_FLAGS"
            if not settings or is_neurons != for_neuron or not fnmatchcase(place.name, name):
                continue
            if value is not None and place.name in LIST_VALUED:
                members = value.split(",")
                to_drop[place] = [setting for setting in settings if _has_value(setting.flag, members)]
            elif value is None or _has_value(settings[-1].flag, [value]):
                to_drop[place] = settings
        return self._drop(edit, to_drop)

    def _drop(self, edit: Edit, to_drop: Mapping[_Place, list[_Setting]]) -> bool:
        count_before = len(self.removed)
        for place, settings in to_drop.items():
            if edit.role in (None, place.role):
                self.removed += [f"{place.role}: {setting}, removed by {edit.origin}" for setting in settings]
                self.places[place] = [setting for setting in self.places[place] if setting not in settings]
        return len(self.removed) > count_before


def _source(origin: str, bundle: str | None) -> str:
    return f"bundle {bundle} ({origin})" if bundle else origin


def _selector(what: str, for_neuron: bool) -> tuple[str, str | None]:
    """Return the name and the value that a removal asks for. Either may be a glob."""
    what = what.strip()
    if for_neuron and what.startswith("-") and "*" not in what:
        flags = parse_neuron_flags(what)
        if len(flags) == 1:
            return flags[0].name, flags[0].value
    name, equals, value = what.lstrip("-").partition("=")
    return canonical(name, value if equals else None)


def _has_value(flag: Flag, patterns: Iterable[str]) -> bool:
    value = "true" if flag.value is None else flag.value
    return any(value == pattern or fnmatchcase(value, pattern) for pattern in patterns)


def _members(flag: Flag) -> list[Flag]:
    """Split a list-valued flag into one flag for each member, so that members can be removed singly."""
    if flag.name not in LIST_VALUED or not flag.value:
        return [flag]
    return [Flag(flag.name, member, f"--{flag.name}={member}") for member in flag.value.split(",")]


def _placed(place: _Place, settings: list[_Setting]) -> PlacedFlag:
    last = settings[-1]
    if place.name not in LIST_VALUED:
        overrode = tuple(str(setting) for setting in settings[:-1] if setting.flag.value != last.flag.value)
        return PlacedFlag(*place, last.flag.text, last.origin, last.bundle, overrode)
    members = dict.fromkeys(setting.flag.value for setting in settings if setting.flag.value)
    origins = " + ".join(dict.fromkeys(setting.origin for setting in settings))
    is_from_one_bundle = all(setting.bundle == last.bundle for setting in settings)
    bundle = last.bundle if is_from_one_bundle else None
    return PlacedFlag(*place, f"--{place.name}={','.join(members)}", origins, bundle)

"""Read the command line of MaxText's benchmark_runner, with the options that slicebench has for it."""

import contextlib
from collections.abc import Sequence

from benchmarks.compat.maxtext_runner import NO_NIGHTLY_IS_INSTALLED, OnDeviceFlags, PathwaysOptions, XpkFlags
from benchmarks.compat.old_maxtext import with_the_checkouts_flag
from benchmarks.compat.xpk.defaults import XPK_DEFAULTS
from benchmarks.errors import InputError
from benchmarks.importing.draft import Draft
from benchmarks.importing.tool_options import read_options
from benchmarks.planning.plan import make_plan
from benchmarks.planning.request import Request
from benchmarks.spec.layers import Layer
from xla_flags.shell.values import GAP, shown

_DEFAULT_MODEL = "default_basic_1"
_VERBS = ("xpk", "on-device")


class _OnCluster(XpkFlags, PathwaysOptions):
    pass


class _OnDevice(OnDeviceFlags, PathwaysOptions):
    pass


def read_benchmark_runner(arguments: Sequence[str]) -> Draft:
    draft = Draft("MaxText's benchmark_runner", {"model": _DEFAULT_MODEL})
    without_verb = list(arguments)
    verb = next((argument for argument in arguments if argument in _VERBS), None)
    if verb:
        without_verb.remove(verb)
    options: _OnCluster | _OnDevice
    if verb == "on-device":
        options = read_options(_OnDevice, without_verb, draft)
        draft.set("name", options.run_name)
        options.run_name = None
        draft.add_layers(options.layers_of(OnDeviceFlags))
    else:
        options = read_options(_OnCluster, without_verb, draft)
        draft.defaults = dict(XPK_DEFAULTS.map_at("cluster"))
        draft.add_layers(options.layers_of(XpkFlags))
        draft.keys["xpk_storage"] = list(options.xpk_storage)
    draft.add_layers(options.pathways_layers())
    _add_libtpu(options, draft, has_a_verb=verb is not None)
    draft.note("the model's params and flags are those of `slicebench models`, and not of a checkout.")
    _add_the_checkouts_flag(draft)
    return draft


def _add_libtpu(options: _OnCluster | _OnDevice, draft: Draft, has_a_verb: bool) -> None:
    version = options.libtpu_version or ""
    is_of_2024 = not (has_a_verb or options.use_pathways or options.libtpu_type)
    if is_of_2024 and not version:
        draft.note(NO_NIGHTLY_IS_INSTALLED)
    elif version and not is_of_2024 and options.libtpu_type not in ("nightly-libtpu", "custom"):
        draft.note(f"--libtpu_version={shown(version)} has no effect without --libtpu_type=nightly-libtpu.")
    elif GAP.search(version):
        draft.left_open["libtpu"] = version
    else:
        try:
            draft.add_layers(options.layers_for_no_verb() if is_of_2024 else options.libtpu_layers())
        except InputError as error:
            key = "env.TPU_LIBRARY_PATH" if options.libtpu_type == "custom" else "libtpu"
            draft.needs[key] = str(error)


def _add_the_checkouts_flag(draft: Draft) -> None:
    keys: dict[str, object] = {
        key: draft.keys[key] for key in ("model", "accelerator", "framework") if key in draft.keys
    }
    request = Request([Layer(keys, draft.tool)])
    with contextlib.suppress(InputError):  # What is wrong with the keys is reported for the whole recipe.
        variant = make_plan(request).variants[0]
        draft.add_layers(with_the_checkouts_flag(request, variant, draft).layers[1:])

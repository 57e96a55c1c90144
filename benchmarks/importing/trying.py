"""Plan an imported recipe as a run would, to find what is wrong with it and what it need not say."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from benchmarks.errors import InputError
from benchmarks.importing.draft import Draft
from benchmarks.planning.plan import make_plan
from benchmarks.planning.request import Request
from benchmarks.planning.trials import OUTPUT_IN_PODS, RunIdentity, Trial, workload_for
from benchmarks.spec.layers import Layer, merged, site_layers
from benchmarks.spec.secrets import Secrets
from benchmarks.spec.variant import Variant
from benchmarks.trainers.registry import trainer_of
from runner.errors import WorkloadError
from runner.hardware.accelerators import find_accelerator
from runner.jobset import jobset
from runner.settings import XPK_PLACEMENT_POLICY
from xla_flags import FlagError
from xla_flags.shell.values import GAP, shown, without_blanks

_RUN = RunIdentity(id="import", name="import", user="import", output_dir=OUTPUT_IN_PODS, local=False)


def settle_accelerator(draft: Draft) -> None:
    """A recipe with an accelerator that does not exist could not be loaded, not even with --set."""
    name = draft.keys.pop("accelerator", None)
    if name is None:
        if not draft.tool and without_blanks(str(draft.keys.get("env", {}).get("LIBTPU_INIT_ARGS", ""))).strip():
            draft.needs["accelerator"] = "The command has flags for a TPU, and does not say which."
        elif not draft.tool:
            draft.note("the command names no accelerator, so it runs on this machine's CPU. Set `accelerator`.")
        elif "accelerator" not in draft.left_open:
            draft.needs.setdefault("accelerator", "The launch names none.")
    elif GAP.search(name):
        draft.left_open["accelerator"] = name
    else:
        try:
            draft.keys["accelerator"] = find_accelerator(name).name
        except WorkloadError as error:
            draft.needs["accelerator"] = shown(str(error))


def add_tools_defaults(draft: Draft) -> None:
    """As with `slicebench workload create`, the site's config file wins over the defaults of the launching tool."""
    of_the_site = merged(layer.map_at("cluster") for layer in site_layers())
    defaults = {key: value for key, value in draft.defaults.items() if key not in of_the_site}
    accelerator = draft.keys.get("accelerator")
    has_no_policy = accelerator and not find_accelerator(accelerator).xpk_placement_policy
    if has_no_policy and defaults.get("placement_policy") == XPK_PLACEMENT_POLICY:
        del defaults["placement_policy"]
    draft.keys["cluster"] = {**defaults, **draft.keys.get("cluster", {})}


def warn_of_the_coordinator(variant: Variant, draft: Draft) -> None:
    if draft.tool and variant.accelerator.platform == "gpu" and trainer_of(variant).runs_users_command:
        draft.warn(
            "a run gives JAX_COORDINATOR_ADDRESS with its port, and xpk gives it without. If the program adds the port "
            "itself, put `export JAX_COORDINATOR_ADDRESS=${JAX_COORDINATOR_ADDRESS%:*}` into `setup`."
        )


def with_source_from(folder: Path, keys: dict[str, Any]) -> None:
    """A launch names its folder from where it is run, and a recipe from where it is stored."""
    if "source" in keys and not keys["source"].startswith(("/", "~")):
        keys["source"] = os.path.relpath(keys["source"], folder)


def tried(keys: dict[str, Any], draft: Draft) -> Variant | None:
    """Return the recipe's variant, or None after a warning. Variables that its trainer sets anyway leave `keys`."""
    try:
        variant = _variant(keys)
        secrets = Secrets(needed=False, environment={})
        jobset(workload_for(_RUN, Trial(variant, 1), secrets))
        if not trainer_of(variant).runs_users_command and not variant.settings.pathways.headless:
            plain = variant.model_copy(update={"settings": variant.settings.model_copy(update={"env": {}})})
            trainers_own = workload_for(_RUN, Trial(plain, 1), secrets).program("trainer").env
            for name in variant.settings.env.keys() & keys.get("env", {}).keys():
                if keys["env"][name] == trainers_own.get(name):
                    del keys["env"][name]
    except (InputError, FlagError, WorkloadError) as error:
        if "accelerator" not in keys.get("needs", {}):  # Otherwise it was tried on the wrong hardware.
            for problem in getattr(error, "problems", [str(error)]):
                draft.warn(f"mend this before a run. {problem}")
        return None
    return variant


def _variant(keys: Mapping[str, Any]) -> Variant:
    return make_plan(Request([Layer(keys, "the recipe")])).variants[0]

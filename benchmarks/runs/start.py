"""A plan becomes the record of a new run, or is matched with a run that the store already has."""

import math
import os
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.errors import InputError
from benchmarks.experiments import design_of_recipe, strategy_class, strategy_for
from benchmarks.planning.plan import Plan
from benchmarks.planning.trials import OUTPUT_IN_PODS
from benchmarks.runs.launch_options import LaunchOptions
from benchmarks.runs.snapshots import Snapshots
from benchmarks.runs.users import current_user
from benchmarks.spec.secrets import Secrets
from benchmarks.spec.variant import Variant
from benchmarks.store.records import Experiment, RunRecord
from benchmarks.store.runs import RUN_ID, Store, StoredRun
from runner.names import slug

_COMPARED_ON_RESUME = ("name", "repeats", "margin", "loss_tolerance", "max_parallel", "max_chips", "share_allocation")
_MOST_CHANGES_NAMED = 5
_LONGEST_NAME_IN_AN_ID = 30


class NewRun(NamedTuple):
    """A run that is planned and not yet stored."""

    plan: Plan
    record: RunRecord
    snapshots: Snapshots
    options: LaunchOptions


def new_record(
    plan: Plan, run_id: str | None, store: Store | None, experiment: Experiment | None = None, user: str | None = None
) -> RunRecord:
    """Return the record of a new run. With no store it is for a dry run, which shows what a cluster would get."""
    if run_id is None:
        run_id = _fresh_id(plan.name)
    if not (isinstance(run_id, str) and RUN_ID.fullmatch(run_id)):
        raise InputError(
            f"The run id {run_id!r} must be text of at most 63 letters, digits, dots, dashes and underscores, with a "
            "letter or a digit at each end."
        )
    if experiment is None:
        plan, experiment = design_of_recipe(plan)
    is_local = store is not None and not plan.variants[0].settings.cluster.is_named
    return RunRecord.model_construct(
        id=run_id,
        name=plan.name,
        user=user or current_user(),
        output_dir=_local_output_dir(store) if store and is_local else OUTPUT_IN_PODS,
        local=is_local,
        created=time.time(),
        slicebench=_own_version() if store else "",
        command_line=tuple(map(_storable, plan.secrets.masked_words(sys.orig_argv[1:]))),
        working_dir=_storable(str(Path.cwd())),
        variants=plan.variants,
        repeats=plan.repeats,
        margin=plan.recipe.margin,
        loss_tolerance=plan.recipe.loss_tolerance,
        max_parallel=plan.recipe.max_parallel,
        max_chips=plan.recipe.max_chips,
        share_allocation=plan.recipe.share_allocation,
        chip_hours=plan.recipe.chip_hours,
        experiment=experiment,
        notify=plan.recipients,
        prices=dict(plan.prices),
    )


def needs_its_past(record: RunRecord) -> bool:
    """Return whether the run goes by the noise, or by the length, of its recipe's earlier trials."""
    return strategy_class(record).borrows_noise or record.chip_hours is not None


def same_run(store: Store, new_run: NewRun) -> StoredRun | None:
    """Return the stored run with the new run's id, if there is one. It is refused if it has other settings."""
    record = new_run.record
    secrets = new_run.plan.secrets
    stored = store.find(record.id)
    if stored is None:
        return None
    earlier = strategy_for(record).earlier_experiment()
    if earlier and stored.record.experiment and stored.record.experiment.kind == earlier.kind:
        record = record.model_copy(update={"experiment": earlier})
    changes = changes_between(stored.record, record, secrets)
    if changes:
        raise InputError(
            f"The run {record.id} exists with other settings: {'; '.join(changes[:_MOST_CHANGES_NAMED])}. Choose "
            f"another --run-id, or go on with it as it was: slicebench resume {stored.as_arguments}"
        )
    amendable = _amendable_options(record)
    if amendable != _amendable_options(stored.record):
        stored.amend(amendable)
    if record.chip_hours:
        change_budget(stored, record.chip_hours)
    return stored


def change_budget(run: StoredRun, chip_hours: float) -> None:
    """Give a stored run another budget. If it had stopped at the old one, it can then go on."""
    if isinstance(chip_hours, bool) or not (isinstance(chip_hours, int | float) and 0 < chip_hours < math.inf):
        raise InputError(f"The budget must be a number of chip-hours above 0, not {chip_hours!r}.")
    budget = run.budget()
    if budget is None or budget.chip_hours != chip_hours:
        run.set_budget(chip_hours)


def changes_between(old: RunRecord, new: RunRecord, secrets: Secrets) -> list[str]:
    """Return words for each way in which the two records would run differently."""
    return [*_changed_run_keys(old, new, secrets), *_changed_variants(old, new, secrets)]


def id_with_stem(recipe_name: str, ending: str) -> str:
    """Return a run id that starts with the recipe's name."""
    stem = slug(recipe_name)[:_LONGEST_NAME_IN_AN_ID].strip("-") or "run"
    return f"{stem}-{ending}"


def _fresh_id(recipe_name: str) -> str:
    return id_with_stem(recipe_name, f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(2).hex()}")


def _local_output_dir(store: Store) -> str:
    import tempfile

    is_a_bucket = "://" in store.place
    return str(Path(tempfile.gettempdir() if is_a_bucket else store.place, "output"))


def _own_version() -> str:
    import importlib.metadata  # It is slow to import, and a dry run does not need it.

    return importlib.metadata.version("slicebench")


def _storable(text: str) -> str:
    return os.fsencode(text).decode(errors="replace")


def _experiment_options(record: RunRecord) -> dict[str, Any]:
    if record.experiment is None:
        return {}
    return {"kind": record.experiment.kind, **record.experiment.options}


def _amendable_options(record: RunRecord) -> dict[str, Any]:
    amendable = strategy_class(record).amendable
    return {key: value for key, value in _experiment_options(record).items() if key in amendable}


def _changed_run_keys(old: RunRecord, new: RunRecord, secrets: Secrets) -> Iterator[str]:
    for key in _COMPARED_ON_RESUME:
        if getattr(old, key) != getattr(new, key):
            yield f"{key} was {getattr(old, key)}, and is now {getattr(new, key)}"
    old_options = secrets.as_known(_experiment_options(old))
    new_options = secrets.as_known(_experiment_options(new))
    amendable = strategy_class(new).amendable
    for key in old_options | new_options:
        if key not in amendable and old_options.get(key) != new_options.get(key):
            yield f"the experiment's `{key}` differs"


def _changed_variants(old: RunRecord, new: RunRecord, secrets: Secrets) -> list[str]:
    old_variants = {variant.name: variant for variant in old.variants}
    new_variants = {variant.name: variant for variant in new.variants}
    pairs = [(variant, new_variants[name]) for name, variant in old_variants.items() if name in new_variants]
    if old_variants.keys() == new_variants.keys():
        return _changed_settings(pairs, secrets)
    renaming = f"its variants were {', '.join(old_variants)}, and are now {', '.join(new_variants)}"
    # New names must not hide a flag that has gone from every variant. The first ones stand for the rest.
    return [renaming, *_changed_settings(pairs or [(old.variants[0], new.variants[0])], secrets)]


def _changed_settings(pairs: Sequence[tuple[Variant, Variant]], secrets: Secrets) -> list[str]:
    change_by_key = {}
    for old, new in pairs:
        old_meaning = _meaning(old, secrets)
        new_meaning = _meaning(new, secrets)
        before = _compared_facts(old)
        after = _compared_facts(new)
        for key in old_meaning | new_meaning:
            if old_meaning.get(key) == new_meaning.get(key):
                continue
            if before.get(key) == after.get(key):
                change_by_key[key] = f"{key} has another secret"
            else:
                change_by_key[key] = secrets.masked(f"{key} was {before.get(key)}, and is now {after.get(key)}")
    return list(change_by_key.values())


def _meaning(variant: Variant, secrets: Secrets) -> dict[str, Any]:
    """Earlier releases took other values for secrets, so a reference is compared by the value that it stands for."""
    flags = secrets.as_known(variant.flag_facts())
    return {**variant.setting_facts(secrets.as_known), **flags, "baseline": variant.baseline}


def _compared_facts(variant: Variant) -> dict[str, Any]:
    return {**variant.facts(), "baseline": variant.baseline}

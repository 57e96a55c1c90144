"""A plan becomes a stored run."""

import importlib.metadata
import os
import secrets
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from benchmarks.errors import InputError
from benchmarks.experiments import strategy_class, strategy_for
from benchmarks.planning.plan import Plan
from benchmarks.planning.trials import workload_for
from benchmarks.runs.snapshots import TAKEN
from benchmarks.runs.users import current_user
from benchmarks.spec.keys.own_code import Source
from benchmarks.spec.variant import Variant
from benchmarks.store.records import Experiment, RunRecord
from benchmarks.store.runs import RUN_ID, Store, StoredRun
from benchmarks.trainers.registry import trainer_of
from runner.archives import LARGEST_ON_A_CLUSTER
from runner.jobset import Manifest, jobset
from runner.names import slug

_COMPARED_ON_RESUME = ("name", "repeats", "margin", "loss_tolerance", "max_parallel", "max_chips")


def new_record(
    plan: Plan, run_id: str | None, store: Store | None, experiment: Experiment | None = None, user: str | None = None
) -> RunRecord:
    """With no store, the record is for a dry run, which always shows what a cluster would get."""
    if run_id is None:
        run_id = f"{slug(plan.name)[:30].strip('-') or 'run'}-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}"
    if not RUN_ID.fullmatch(run_id):
        raise InputError(
            f"The run id {run_id!r} must be at most 63 letters, digits, dots, dashes and underscores, with a letter or "
            "a digit at each end."
        )
    local = store is not None and not plan.variants[0].settings.cluster.is_named
    if store and local:
        output_dir = Path(tempfile.gettempdir() if "://" in store.place else store.place, "output")
    else:
        output_dir = Path("/tmp/slicebench")
    return RunRecord.model_construct(
        id=run_id,
        name=plan.name,
        user=user or current_user(),
        output_dir=str(output_dir),
        local=local,
        created=time.time(),
        slicebench=importlib.metadata.version("slicebench") if store else "",
        command_line=tuple(_storable(plan.secrets.masked(word)) for word in sys.orig_argv[1:]),
        working_dir=_storable(str(Path.cwd())),
        variants=plan.variants,
        repeats=plan.repeats,
        margin=plan.recipe.margin,
        loss_tolerance=plan.recipe.loss_tolerance,
        max_parallel=plan.recipe.max_parallel,
        max_chips=plan.recipe.max_chips,
        experiment=experiment or (Experiment(kind="sequential") if plan.sequential else None),
    )


def manifests(plan: Plan, record: RunRecord) -> Iterator[Manifest]:
    """One for each trial that is known from the start, in the order in which they would run."""
    return (jobset(workload_for(record, trial, plan.secrets)) for trial in strategy_for(record).next_trials({}))


def dry_run_notes(plan: Plan) -> Iterator[str]:
    """What the JobSets do not show."""
    yield from (f"Warning: a real run would be refused. {blocker}" for blocker in blockers(plan.variants))
    for source in sources(plan.variants):
        yield (
            f"A real run also sends each JobSet the snapshot {_described(source)} in ConfigMaps, compressed to at most "
            f"{LARGEST_ON_A_CLUSTER / 1e6:g} MB. Applied by hand, these JobSets would wait for them."
        )


def blockers(variants: Iterable[Variant]) -> list[str]:
    return list(dict.fromkeys(it for variant in variants for it in trainer_of(variant).blockers(variant)))


def sources(variants: Iterable[Variant]) -> list[Source]:
    return list(dict.fromkeys(it.settings.source for it in variants if isinstance(it.settings.source, Source)))


def keep_sources(record: RunRecord, store: Store) -> list[str]:
    """Store the snapshots that this process took, and return a line on each."""
    lines = []
    for source in sources(record.variants):
        if snapshot := TAKEN.get((source.sha256, source.commit)):
            store.keep_source(source, snapshot.compressed, snapshot.diff)
            diff = f" Uncommitted edits: {store.diff_place(source)}" if snapshot.diff else ""
            lines.append(f"Took the snapshot {_described(source)}.{diff}")
    return lines


def _described(source: Source) -> str:
    return f"{(source.sha256 or '')[:12]} of {source.folder} ({source.size / 1e6:.2f} MB)"


def same_run(store: Store, record: RunRecord) -> StoredRun | None:
    """The stored run with this id, if there is one. It is refused if its settings are not these."""
    stored = store.find(record.id)
    if stored and (changes := list(_changes(stored.record, record))):
        raise InputError(
            f"The run {record.id} exists with other settings: {'; '.join(changes[:5])}. Choose another --run-id, or "
            f"go on with it as it was: slicebench resume {stored.as_arguments}"
        )
    if stored and (amendable := _amendable(record)) != _amendable(stored.record):
        stored.amend(amendable)
    return stored


def _amendable(record: RunRecord) -> dict[str, Any]:
    amendable = strategy_class(record).amendable
    return {key: value for key, value in _experiment_of(record).items() if key in amendable}


def _experiment_of(record: RunRecord) -> dict[str, Any]:
    return {"kind": record.experiment.kind, **record.experiment.options} if record.experiment else {}


def _changes(old: RunRecord, new: RunRecord) -> Iterator[str]:
    for key in _COMPARED_ON_RESUME:
        if getattr(old, key) != getattr(new, key):
            yield f"{key} was {getattr(old, key)}, and is now {getattr(new, key)}"
    old_options, new_options = _experiment_of(old), _experiment_of(new)
    for key in {**old_options, **new_options}:
        if key not in strategy_class(new).amendable and old_options.get(key) != new_options.get(key):
            yield f"the experiment's `{key}` differs"
    before, after = ({it.name: it for it in record.variants} for record in (old, new))
    if before.keys() != after.keys():
        yield f"its variants were {', '.join(before)}, and are now {', '.join(after)}"
        return
    changed: dict[str, str] = {}
    for name in before:
        was, now = ({**it[name].facts(), "baseline": it[name].baseline} for it in (before, after))
        changed |= {
            k: f"{k} was {was.get(k)}, and is now {now.get(k)}" for k in {**was, **now} if was.get(k) != now.get(k)
        }
    yield from changed.values()


def _storable(text: str) -> str:
    return os.fsencode(text).decode(errors="replace")

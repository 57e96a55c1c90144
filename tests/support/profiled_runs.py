"""Stores a run whose trials have made-up TPU profiles. A step of its baseline, `a`, takes a millisecond."""

import random

from benchmarks.store.runs import Store
from tests.support.made_up_profiles import as_artifact, training_profile
from tests.support.stored_runs import store_run

PARTS_US = {"matmul": 500, "other_compute": 200, "collectives": 100, "transfers": 50, "input": 100, "idle": 50}


def store_profiled_run(cli, changes, noise=1, timed_ms=None, **recipe):
    """`changes` gives each other variant's microseconds more for some parts, or a function of the trial that does."""

    def parts_of(trial):
        change = changes.get(trial.variant.name, {})
        change = change(trial) if callable(change) else change
        chance = random.Random(f"{trial.round} of {trial.variant.name}")
        return {part: us + change.get(part, 0) + chance.gauss(0, noise) for part, us in PARTS_US.items()}

    def seconds(trial):
        return timed_ms[trial.variant.name] / 1e3 if timed_ms else sum(parts_of(trial).values()) / 1e6

    def observed(trial):
        file = cli.folder / f"{trial.variant.name}-{trial.round}/host.xplane.pb"
        return {"artifacts": (as_artifact(file, training_profile(**parts_of(trial))),)}

    recipe = {"repeats": 5, "matrix": {"side": {name: {} for name in ("a", *changes)}}, **recipe}
    return store_run(Store(), "r", seconds, observed=observed, **recipe)

"""The functions that `benchmarks` exports."""

import logging
import os
from collections.abc import Mapping, Sequence
from typing import Any

from benchmarks.loop.progress import Progress
from benchmarks.planning.request import Request
from benchmarks.runs import drive
from benchmarks.runs.preparing import prepare
from benchmarks.runs.read import result_of
from benchmarks.runs.result import RunResult
from benchmarks.runs.start import manifests, new_record
from benchmarks.spec.keys.flag_edits import option_edits
from benchmarks.spec.layers import Layer, key_path, nested, recipe_layers, site_layers
from benchmarks.spec.recipe import Recipe
from benchmarks.store.runs import Store

Place = str | os.PathLike[str]


class _Logged(Progress):
    """Python shows a logger's warnings unless it is told otherwise, so none goes unseen by default."""

    def say(self, message: str) -> None:
        level = logging.WARNING if message.startswith("Warning: ") else logging.INFO
        logging.getLogger("slicebench").log(level, "%s", message)


def run(
    recipe: Recipe | Place,
    *,
    settings: Mapping[str, Any] | None = None,
    add_xla_flags: Sequence[str] = (),
    remove_xla_flags: Sequence[str] = (),
    ab: bool = False,
    run_id: str | None = None,
    store: Place | None = None,
) -> RunResult:
    """Run a Recipe, a recipe's file or a bundled recipe, as `slicebench run` does. `settings` is `--set`."""
    plan, place = prepare(_request(recipe, settings, add_xla_flags, remove_xla_flags, ab), _Logged()), Store(store)
    return result_of(drive.start(plan, new_record(plan, run_id, place), place, _Logged(), drive.How()))


def dry_run(
    recipe: Recipe | Place,
    *,
    settings: Mapping[str, Any] | None = None,
    add_xla_flags: Sequence[str] = (),
    remove_xla_flags: Sequence[str] = (),
    ab: bool = False,
    run_id: str | None = None,
) -> list[dict[str, Any]]:
    """The JobSets that `run` would send to a cluster, one for each trial."""
    plan = prepare(_request(recipe, settings, add_xla_flags, remove_xla_flags, ab), _Logged())
    return list(manifests(plan, new_record(plan, run_id, None)))


def show(run_id: str, *, store: Place | None = None) -> RunResult:
    """The result of a stored run, finished or not."""
    return result_of(Store(store).open(run_id))


def _request(
    recipe: Recipe | Place, settings: Mapping[str, Any] | None, add: Sequence[str], remove: Sequence[str], ab: bool
) -> Request:
    overrides = [Layer(nested(key_path(key), value), f"settings[{key!r}]") for key, value in (settings or {}).items()]
    add, remove = ([flags] if isinstance(flags, str) else flags for flags in (add, remove))
    edits = [*option_edits("remove_xla_flags", "remove", remove), *option_edits("add_xla_flags", "add", add)]
    return Request([*site_layers(), *recipe_layers(recipe)], overrides, edits, ab)

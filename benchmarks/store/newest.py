"""Finds the run that `latest` stands for. It parses no run whole, so a damaged one is found too."""

import contextlib
import json
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from benchmarks.store.objects import READERS, Objects

LATEST = "latest"


def glance(objects: Objects, run_id: str) -> tuple[str, float] | None:
    """Return a run's recipe name and start time. These may be readable in a record that is refused as a whole."""
    try:
        record = json.loads(objects.read(f"runs/{run_id}/run.json") or b"")
        return record["name"], float(record["created"])
    except (ValueError, KeyError, TypeError):
        return None


def newest_run_id(objects: Objects, recipe: str | None = None) -> str | None:
    """Return the id of the run that started last, of one recipe or of any. Return None if there is no run."""
    return next(iter(run_ids_of(objects, recipe, objects.names("runs"))), None)


def run_ids_of(objects: Objects, recipe: str | None, run_ids: Sequence[str]) -> list[str]:
    """Return those of the ids whose runs are of this recipe, or may be, with the newest first."""
    start_of = partial(_start_time, objects, recipe)
    # Threads hide a bucket's latency. They would only slow a folder down.
    if "://" in objects.place:
        with ThreadPoolExecutor(READERS) as pool:
            starts = list(pool.map(start_of, run_ids))
    else:
        starts = list(map(start_of, run_ids))
    dated = [(start, run_id) for start, run_id in zip(starts, run_ids, strict=True) if start is not None]
    return [run_id for _, run_id in sorted(dated, reverse=True)]


def _start_time(objects: Objects, recipe: str | None, run_id: str) -> float | None:
    known = glance(objects, run_id)
    if known:
        name, created = known
        return created if recipe in (None, name) else None
    if objects.read(f"runs/{run_id}/run.json") is None:
        return None
    # The record is damaged. If this run is the newest, an older one must not be taken in its place.
    return min(_other_times(objects, run_id), default=None)


def _other_times(objects: Objects, run_id: str) -> Iterator[float]:
    """Yield the times that a run's other records hold. None of them is before the run's start."""
    field_by_key = {f"runs/{run_id}/whereabouts.json": "created"}
    trials = f"runs/{run_id}/trials"
    for trial_id in objects.names(trials):
        field_by_key[f"{trials}/{trial_id}/intent.json"] = "at"
        field_by_key[f"{trials}/{trial_id}/summary.json"] = "started"
    for key, field in field_by_key.items():
        with contextlib.suppress(ValueError, KeyError, TypeError):
            yield float(json.loads(objects.read(key) or b"")[field])

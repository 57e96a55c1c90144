"""The function of the Python API that makes a run from saved logs."""

import datetime
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from benchmarks.api.arguments import Place, as_text, request_of
from benchmarks.api.logged import Logged
from benchmarks.errors import InputError
from benchmarks.runs.imported import run
from benchmarks.runs.imported.choice import Given
from benchmarks.runs.read import result_of
from benchmarks.runs.result import RunResult
from benchmarks.spec.recipe import Recipe

Places = Place | Iterable[Place]


def import_logs(
    recipe: Recipe | Place,
    files: Places | Mapping[str, Places],
    *more_files: Place,
    workloads: str | Sequence[str] | Mapping[str, str | Sequence[str]] = (),
    date: str | datetime.date | None = None,
    separate: bool = False,
    settings: Mapping[str, Any] | None = None,
    add_xla_flags: Sequence[str] = (),
    remove_xla_flags: Sequence[str] = (),
    ab: bool = False,
    run_id: str | None = None,
    store: Place | None = None,
) -> RunResult:
    """Make a stored run from the logs of runs made elsewhere, as `slicebench import-logs` does.

    `files` and `workloads` are each one, a list, or a dictionary of either by the name of a variant.
    """
    request = request_of(recipe, settings, add_xla_flags, remove_xla_flags, ab)
    options = run.ImportOptions(
        files=[*_given(files), *_given(more_files)],
        workloads=_given(workloads),
        date=None if date is None else str(date),
        separate=separate,
        run_id=run_id,
        store=as_text(store),
    )
    return result_of(run.import_logs(request, options, Logged()))


def _given(value: object, variant: str | None = None) -> list[Given]:
    if isinstance(value, str | os.PathLike):
        return [Given(os.fspath(value), variant)]
    given: list[Given] = []
    if isinstance(value, Mapping):
        for name, members in value.items():
            given += _given(members, str(name))
    elif isinstance(value, Iterable) and not hasattr(value, "read"):
        for member in value:
            given += _given(member, variant)
    else:
        raise InputError(f"Give the names of files or workloads, not a value of type {type(value).__name__}.")
    return given

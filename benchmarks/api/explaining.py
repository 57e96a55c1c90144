"""`why` in the Python API."""

import os

from benchmarks.api.arguments import Place, id_of, store_of
from benchmarks.api.logged import Logged
from benchmarks.errors import InputError
from benchmarks.explaining.asking import ask_why
from benchmarks.explaining.result import WhyResult
from benchmarks.runs.result import RunResult


def why(
    run_id: str | RunResult | Place,
    other: Place | None = None,
    *,
    variant: str | None = None,
    store: Place | None = None,
) -> WhyResult:
    """Return where a step's time goes, and where variants differ from their baselines, as `slicebench why` does.

    In place of a run, give a profile, or a folder of them. With `other`, both are profiles, and the first is the
    baseline. `variant` reads only that variant of a run, and its baseline.
    """
    if isinstance(run_id, RunResult) and other is not None:
        raise InputError("Two arguments are two profiles. For a run, give it alone.")
    if not isinstance(other, str | os.PathLike | None):
        raise InputError(f"`other` is the path of a profile, not a value of type {type(other).__name__}.")
    subject = _path_text(run_id) if isinstance(run_id, os.PathLike) else id_of(run_id)
    other_text = _path_text(other) if isinstance(other, os.PathLike) else other
    from_result = run_id if isinstance(run_id, RunResult) else None
    result = ask_why(subject, other_text, store_of(store, from_result), variant)
    listener = Logged()
    caveats = [*result.caveats, *(caveat for explanation in result.variants for caveat in explanation.caveats)]
    for caveat in dict.fromkeys(caveats):
        listener.warn(caveat.message)
    return result


def _path_text(path: os.PathLike[str]) -> str:
    """A path never stands for a run, and text with a slash in it does not either."""
    text = os.fspath(path)
    return text if "/" in text else f"./{text}"

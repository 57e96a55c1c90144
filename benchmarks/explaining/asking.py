"""The one way in to `why`, for the command line and the Python API."""

from pathlib import Path

from benchmarks.errors import InputError
from benchmarks.explaining.of_files import why_profile, why_profiles
from benchmarks.explaining.of_runs import why_run
from benchmarks.explaining.result import WhyResult
from benchmarks.runs.read import result_of
from benchmarks.store.runs import NoSuchRun, Store


def ask_why(subject: str, other: str | None, store: Store, variant: str | None = None) -> WhyResult:
    """`subject` is a run, or a profile. With `other`, both are profiles, and `subject` is the baseline."""
    if not subject or other == "":
        raise InputError("Give a run's id, or the path of a profile.")
    if other is None and not _is_surely_a_profile(subject):
        try:
            run = store.open(subject)
        except NoSuchRun:
            if not Path(subject).is_dir():
                raise
        else:
            return why_run(run, result_of(run), variant)
    if variant is not None:
        raise InputError("A variant can be chosen only in a run, and this is a profile. Leave it out.")
    if other is None:
        return why_profile(subject)
    for name in (subject, other):
        if not _is_surely_a_profile(name) and not Path(name).is_dir():
            raise InputError(
                f"There is no file or folder {name}. Two arguments are two profiles. For a run, give its id alone."
            )
    return why_profiles(subject, other)


def _is_surely_a_profile(name: str) -> bool:
    """A folder with a plain name could be either, and then a stored run of that id wins."""
    return "/" in name or name.endswith(".pb") or Path(name).is_file()

"""Pick a run's profiles and dumps from its artifacts. They are known by their files' names, not by the recipe's."""

from benchmarks.runs.result import RunResult, VariantResult
from benchmarks.store.addresses import File
from benchmarks.store.records import Summary

PROFILE_SUFFIX = ".xplane.pb"


def succeeded(variant: VariantResult) -> list[Summary]:
    """Return the trials whose files count. One that failed may have profiled its failure."""
    return [trial for trial in variant.trials if trial.state == "succeeded"]


def files_of(trial: Summary) -> list[File]:
    """Return each file once, however many globs it matches."""
    return list(dict.fromkeys(File(artifact.uri, artifact.size) for artifact in trial.artifacts))


def profiles_of(trial: Summary) -> list[File]:
    return [file for file in files_of(trial) if file.uri.endswith(PROFILE_SUFFIX)]


def all_files(result: RunResult) -> list[File]:
    return [file for variant in result.variants for trial in succeeded(variant) for file in files_of(trial)]

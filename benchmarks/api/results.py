"""The results that the Python API returns for runs. Some experiments have a class of their own."""

from benchmarks.runs.read import result_of
from benchmarks.runs.result import RunResult, VariantResult
from benchmarks.store.runs import StoredRun


class BisectionResult(RunResult):
    @property
    def outcome(self) -> str:
        """How the search ended. It is "found" where there are culprits."""
        return str(self.findings["outcome"])

    @property
    def culprits(self) -> list[str]:
        """The smallest set of flags that is bad."""
        return list(self.findings["culprits"])


class TuningResult(RunResult):
    @property
    def winner(self) -> VariantResult | None:
        """The variant whose gain was confirmed, if there is one."""
        if not self.findings["gain"]:
            return None
        by_name = {variant.name: variant for variant in self.variants}
        return by_name[self.findings["winner"]["variant"]]


_CLASS_OF_KIND: dict[str, type[RunResult]] = {
    "bisect": BisectionResult,
    "tune": TuningResult,
    "raced_tune": TuningResult,
}


def typed_result_of(run: StoredRun) -> RunResult:
    """Return the run's result, in the class for its kind of experiment."""
    result = result_of(run)
    experiment = run.record.experiment
    if experiment and experiment.kind in _CLASS_OF_KIND:
        return _CLASS_OF_KIND[experiment.kind](**dict(result))
    return result

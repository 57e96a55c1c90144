"""Say why a run's artifacts lack some files. A problem that many trials share is said once."""

from collections.abc import Iterable, Iterator

from benchmarks.store.records import Summary
from benchmarks.text import counted


def artifact_notes(trials: Iterable[Summary]) -> Iterator[str]:
    alike: dict[tuple[str, str], list[tuple[Summary, str]]] = {}
    for trial in trials:
        for problem in trial.artifact_problems:
            alike.setdefault((problem.name, problem.kind), []).append((trial, problem.message))
    for (name, _), cases in alike.items():
        trial, message = cases[0]
        note = f"The artifact `{name}` of {trial.variant}, round {trial.round}: {message}"
        if len(cases) > 1:
            note += f" The same goes for {counted(len(cases) - 1, 'more trial')}."
        yield note

"""List the files of a trial that has ended. Nothing that goes wrong here may cost the trial its result."""

import os
from pathlib import Path

from benchmarks.errors import InputError
from benchmarks.loop.masks import Masks
from benchmarks.planning.artifacts import is_shared_by_trials, named_files, place_of
from benchmarks.planning.trials import Trial, output_dir_of, workload_name_of
from benchmarks.store.addresses import File, files_matching
from benchmarks.store.artifact import Artifact, ArtifactProblem, Listing
from benchmarks.store.records import RunRecord, Summary
from benchmarks.trainers.files import HLO, OUTPUT_DIR, RUN_NAME, Files
from runner.errors import Unreachable

MOST_FILES = 200
"""Of one artifact in one trial, this many are recorded."""
_OUT_OF_REACH = {
    "pod": "was on a pod's own disk, and is lost with it",
    "volume": "is on a volume of the cluster, which cannot be listed from outside",
    "other": "is not in Google Cloud Storage, and cannot be listed",
}


def list_artifacts(run: RunRecord, trial: Trial, outcome: Summary, masks: Masks) -> Listing:
    """Return the files that the trial has left, and what kept any of them from being recorded."""
    lister = _Lister(run, trial, outcome, masks)
    for name, files in named_files(trial.variant).items():
        lister.add(name, files)
    return Listing(artifacts=tuple(lister.artifacts), problems=tuple(lister.problems))


class _Lister:
    def __init__(self, run: RunRecord, trial: Trial, outcome: Summary, masks: Masks) -> None:
        self.artifacts: list[Artifact] = []
        self.problems: list[ArtifactProblem] = []
        self._run = run
        self._trial = trial
        self._outcome = outcome
        self._masks = masks

    def add(self, name: str, files: Files) -> None:
        folder = self._folder_to_list(name, files)
        if folder is None:
            return
        try:
            found = files_matching(folder, files.glob)
        except (InputError, Unreachable) as error:
            self._note(name, "not_listed", f"its files in {folder} could not be listed. {error}")
            return
        except Exception as error:  # Google's client has errors of many kinds, and the trial's result matters more.
            self._note(name, "not_listed", f"its files in {folder} could not be listed: {error!r}")
            return
        if not found and self._outcome.state == "succeeded":
            self._note_no_match(name, files, folder)
        for file in self._largest(name, self._fit_to_store(name, folder, found)):
            self.artifacts.append(Artifact(name=name, uri=file.uri, size=file.size))

    def _folder_to_list(self, name: str, files: Files) -> str | None:
        settings = self._trial.variant.settings
        folder = files.folder.replace(OUTPUT_DIR, output_dir_of(self._run, self._trial))
        folder = folder.replace(RUN_NAME, workload_name_of(self._run, self._trial))
        place = place_of(folder, settings, self._run.local)
        if is_shared_by_trials(files, settings):
            why_not = "is shared with other trials, so it is not known whose its files are"
        elif place.storage in _OUT_OF_REACH:
            why_not = _OUT_OF_REACH[place.storage]
        elif place.storage == "this_machine":
            return os.path.normpath(Path(self._run.working_dir, folder).absolute())
        else:
            return place.address
        if files.is_asked_for:
            self._note(name, "out_of_reach", f"its folder {folder} {why_not}.")
        return None

    def _fit_to_store(self, name: str, folder: str, found: list[File]) -> list[File]:
        """A name that is not valid UTF-8 cannot be stored, and one with a secret must not be."""
        fit = []
        for file in found:
            if file.uri.isprintable() and not self._masks.may_hold_a_secret(file.uri.removeprefix(folder)):
                fit.append(file)
        if len(fit) < len(found):
            reason = "whose names may hold a secret, or are not plain text"
            self._note(name, "unfit_name", f"{folder} has files {reason}, and those are not recorded.")
        return fit

    def _largest(self, name: str, found: list[File]) -> list[File]:
        """In an HLO dump, the largest files are those of the training step."""
        if len(found) <= MOST_FILES:
            return found
        self._note(name, "too_many", f"{len(found):,} files match, and only the {MOST_FILES} largest are recorded.")
        largest_first = sorted(found, key=lambda file: file.size, reverse=True)
        return sorted(largest_first[:MOST_FILES])

    def _note_no_match(self, name: str, files: Files, folder: str) -> None:
        if name == HLO and self._outcome.compile_cache == "hit":
            message = "its program came from the compile cache, and so was not dumped. Leave `compile_cache` out."
        else:
            message = f"no file matches {files.glob} in {folder}."
        self._note(name, "no_match", message)

    def _note(self, name: str, kind: str, message: str) -> None:
        text = message.encode(errors="replace").decode()
        self.problems.append(ArtifactProblem(name=name, kind=kind, message=self._masks.message(text)))

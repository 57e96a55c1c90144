"""Read the chosen files, and find each variant's trials in them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import combinations, product
from pathlib import Path

from benchmarks.errors import InputError
from benchmarks.listener import Listener
from benchmarks.measure.causes import cause_of_early_stop
from benchmarks.measure.log_lines import is_timed_by_lines
from benchmarks.measure.saved_logs.files import SavedFile
from benchmarks.measure.saved_logs.grouping import FoundTrial, is_one_execution, trials_of
from benchmarks.measure.saved_logs.pieces import Cutter, Piece
from benchmarks.measure.saved_logs.spool import Spool, Stream
from benchmarks.runs.imported.choice import Choice
from benchmarks.spec.secrets import Secrets
from benchmarks.spec.variant import Variant
from benchmarks.trainers.registry import trainer_of
from benchmarks.verdicts.own_caveats import first_few

_TO_KEEP_APART = "If they are separate runs, add --separate."


class Finder:
    def __init__(self, spool: Spool, date: float | None, separate: bool, secrets: Secrets, listener: Listener) -> None:
        """With `separate`, no file is taken for a copy of another, or for another host of its run."""
        self._spool = spool
        self._date = date
        self._separate = separate
        self._secrets = secrets
        self._listener = listener
        self._streams: dict[Path, list[Stream]] = {}
        self._problems: list[str] = []

    def trials(self, choices: Sequence[Choice]) -> dict[str, list[FoundTrial]]:
        """Return the trials of each chosen variant, by its name. Raises InputError with all the problems of files."""
        found = {}
        for choice in choices:
            pieces = self._pieces_of_choice(choice)
            found[choice.variant.name] = trials_of(pieces, choice.variant, self._separate)
        if self._problems:
            raise InputError(*self._problems)
        self._refuse_shared_trials(found)
        for trials in found.values():
            for trial in trials:
                self._warn_of_repeats(trial)
        return found

    def _pieces_of_choice(self, choice: Choice) -> list[Piece]:
        pieces: list[Piece] = []
        all_names: list[str] = []
        for file in self._each_once(choice.files):
            try:
                in_file = self._pieces_of_file(file, choice.variant)
                names = list(dict.fromkeys(piece.workload for piece in in_file))
                chosen = choice.chosen_workloads(file, names)
            except InputError as error:
                self._problems += error.problems
                continue
            all_names += names
            pieces += [piece for piece in in_file if piece.workload in chosen]
        if all_names and not pieces:
            known = first_few([name for name in dict.fromkeys(all_names) if name]) or "none that has a name"
            self._problems.append(
                f"No workload with steps matches {', '.join(choice.workloads)}. The files have {known}."
            )
        return pieces

    def _each_once(self, files: Sequence[Path]) -> Iterator[Path]:
        seen = set()
        for file in files:
            if file.resolve() in seen:
                self._listener.warn(f"{file} is given twice, and counts once.")
            else:
                seen.add(file.resolve())
                yield file

    def _pieces_of_file(self, file: Path, variant: Variant) -> list[Piece]:
        """Return the file's pieces that have something to measure."""
        if file not in self._streams:
            entries = SavedFile(file, trainer_of(variant), self._listener).entries()
            self._streams[file] = self._spool.add(file, entries)
        cutter = Cutter(self._spool, variant, self._date)
        pieces = [piece for stream in self._streams[file] for piece in cutter.pieces(stream)]
        with_steps = [piece for piece in pieces if piece.step]
        measured = with_steps or [piece for piece in pieces if piece.readings]
        if not measured:
            raise InputError(self._why_nothing_is_measured(file, variant, pieces))
        if is_timed_by_lines(variant) and not all(piece.has_times for piece in with_steps):
            raise InputError(
                f"{file} has no times, and `step_pattern` reads no seconds, so its steps cannot be timed. Save it with "
                "`kubectl logs --timestamps`, or give the pattern the group `seconds`."
            )
        for piece in pieces:
            if not piece.step and piece.start and piece.stream in {other.stream for other in with_steps}:
                self._listener.warn(f"{file} ends with a start of the trainer that made no step. That is left out.")
                break
        return measured

    def _why_nothing_is_measured(self, file: Path, variant: Variant, pieces: Sequence[Piece]) -> str:
        if not any(line.strip() for piece in pieces for line in piece.tail):
            return f"{file} has no steps, since it has no lines of a log. Leave it out, or save it again."
        for piece in pieces:
            cause = cause_of_early_stop(list(piece.tail), variant)
            if cause:
                error = self._secrets.masked(cause.error or cause.message)
                return f"{file} has no steps, so there is nothing to measure. Leave it out. Its last error: {error}"
        example = "a line that `step_pattern` matches"
        if not variant.settings.step_pattern:
            example = f"a step's line as `trainer: {variant.settings.trainer}` logs it"
        return (
            f"{file} has no steps: nothing in it is {example}. Give the log of a host that trained, or set "
            "`step_pattern` in the recipe."
        )

    def _refuse_shared_trials(self, found: dict[str, list[FoundTrial]]) -> None:
        for trials, other_trials in combinations(found.values(), 2):
            for one, other in product(trials, other_trials):
                share_a_file = not set(one.files).isdisjoint(other.files)
                if (self._separate and not share_a_file) or not is_one_execution(one, other):
                    continue
                variants = f"{one.variant.name} and {other.variant.name}"
                if share_a_file:
                    raise InputError(f"One run in {one.files[0]} is given to both {variants}. Give it to one of them.")
                raise InputError(
                    f"{one.files[0]} and {other.files[0]} show one run, and it cannot be a trial of both {variants}. "
                    f"{_TO_KEEP_APART}"
                )

    def _warn_of_repeats(self, trial: FoundTrial) -> None:
        first = next((file for file in trial.files if file not in trial.repeated_by), trial.files[0])
        copies = [str(file) for file, likeness in trial.repeated_by.items() if likeness == "copy"]
        hosts = [str(file) for file, likeness in trial.repeated_by.items() if likeness == "host"]
        if copies:
            self._listener.warn(
                f"{first} has the same steps as {first_few(copies)}, so they are one trial. {_TO_KEEP_APART}"
            )
        if hosts:
            self._listener.warn(
                f"{first} keeps in step with {first_few(hosts)}, as the hosts of one run do, so they are one trial. "
                f"{_TO_KEEP_APART}"
            )
        unmarked = [piece for piece in trial.attempts[0].pieces if not (piece.has_times or piece.stream.origin.pod)]
        for file, count in Counter(piece.stream.file for piece in unmarked).items():
            if count > 1:
                self._listener.warn(
                    f"{file} has the same steps {count:,} times, with no times or pods' names. They are taken for the "
                    "hosts of one trial. If they are separate runs, put each in a file of its own."
                )

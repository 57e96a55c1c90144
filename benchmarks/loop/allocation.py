"""A JobSet in which several trials of a round take turns.

Only one of them is live at a time, and the loop follows that one under the JobSet's name, as it follows any workload.
A trial's intent is stored when its turn comes, and names all the JobSet's trials. So one whose turn never comes has
left no trace, and is free to run in another JobSet.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from benchmarks.planning.sharing import Sharing
from benchmarks.planning.trials import Trial
from benchmarks.spec.variant import Variant
from benchmarks.store.records import Intent, Turn
from runner.events import StoredCursor, WorkloadEvent
from runner.turns.splitting import Splitter, TurnEnded, TurnEvent


class Allocation:
    def __init__(self, sharing: Sharing, trials: Sequence[Trial], name: str, turn: int = 0) -> None:
        self.name = name
        self.trials = trials
        self.turn = turn
        """The position of the live trial."""
        self.turns = sharing.turns(trials, name)
        """Each trial's own workload."""
        self.workload = replace(sharing.workload_of(trials), name=name)
        self.uid = ""
        """The JobSet's UID, once it has been submitted."""
        self._splitter = Splitter(name, self.turns)

    @property
    def trial(self) -> Trial:
        return self.trials[self.turn]

    @property
    def later_trials(self) -> Sequence[Trial]:
        return self.trials[self.turn + 1 :]

    def intent(self, turn: int, at: float) -> Intent:
        trial = self.trials[turn]
        turns = tuple(Turn(variant=member.variant.name, retry=member.retry) for member in self.trials)
        return Intent(
            variant=trial.variant.name, round=trial.round, retry=trial.retry, workload=self.name, at=at, turns=turns
        )

    def go_on_from(self, cursor: StoredCursor | None) -> StoredCursor | None:
        """Take the live trial's stored cursor, and return the one from which the back end must follow the JobSet."""
        self._splitter = Splitter(self.name, self.turns, cursor)
        return self._splitter.back_ends_cursor

    def events_of(self, event: WorkloadEvent) -> Iterator[TurnEvent]:
        """Yield what one of the JobSet's events means for the live trial. The caller moves `turn` on when that ends."""
        for turn, turn_event in self._splitter.take(event):
            # With no cursor, the log is read again from turns that are already stored.
            is_the_end = isinstance(turn_event, TurnEnded) and turn_event.is_last
            if turn == self.turn or is_the_end:
                yield turn_event


def trials_of(intent: Intent, variants: Mapping[str, Variant]) -> list[Trial]:
    """Return all the trials of the intent's shared JobSet."""
    return [Trial(variants[turn.variant], intent.round, turn.retry) for turn in intent.turns]

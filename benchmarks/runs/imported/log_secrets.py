"""A script that ran elsewhere may have printed secrets that neither the recipe nor our environment has."""

import re
from collections.abc import Iterable
from itertools import islice

from benchmarks.measure.saved_logs.grouping import FoundTrial
from benchmarks.measure.saved_logs.spool import Spool
from benchmarks.spec.secrets import Secrets
from benchmarks.spec.secrets_in_text import secrets_in

_MOST_LINES_SEARCHED = 5000
"""The search is slow. It reads this many lines of a start-up, and as many of the later ones that have a hint."""
_HINT = re.compile(r"token(?!s)|secret|pass|pwd|key|auth|bearer|credential|login|signature|@")


def learn_secrets_of(trial: FoundTrial, spool: Spool, secrets: Secrets) -> None:
    """Take note of the secrets in all the lines that are stored of a trial."""
    for attempt in trial.attempts:
        for piece, _ in attempt.parts():
            secrets.learn(piece.params)
            lines = (line.text for line in islice(spool.lines(piece.stream), piece.start, piece.stop))
            start_up_length = (piece.position[0] if piece.position else piece.stop) - piece.start
            _learn_from(islice(lines, min(start_up_length, _MOST_LINES_SEARCHED)), secrets)
            _learn_from(islice(filter(_has_a_hint, lines), _MOST_LINES_SEARCHED), secrets)
    # The last lines of any host may be stored as the cause of a failure.
    for piece in trial.pieces:
        _learn_from(filter(_has_a_hint, piece.tail), secrets)


def _learn_from(lines: Iterable[str], secrets: Secrets) -> None:
    for line in lines:
        for start, end, name in secrets_in(line):
            secrets.learn({name: line[start:end]})


def _has_a_hint(line: str) -> bool:
    return _HINT.search(line.lower()) is not None

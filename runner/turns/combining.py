"""Make one workload of several that need the same pods."""

import json
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from runner.jobset.pods import prepared
from runner.turns.markers import marker_start
from runner.workload import EnvValue, Fact, Program, Workload

PORT = 41002
LARGEST_TURN = 100_000
"""A turn travels in one variable, and Linux takes 128 KiB for each."""
LARGEST_TURNS_TOGETHER = 500_000
"""Every pod holds all the turns, and the cluster takes 1.5 MB for an object."""
_GATHERING_S = 1800
"""The lead waits this long for the other hosts."""
_BETWEEN_TURNS_S = 300

_FIND_PYTHON = """\
script=$1 marker=$2
shift 2
for python in "$@"; do
  "$python" -I -S -c 'import sys; sys.exit(sys.version_info < (3, 9))' 2>/dev/null && exec "$python" -I -S -c "$script"
done
printf '%s{"kind": "no_python"}\\n' "$marker"
exit 127
"""


def combined(name: str, turns: Sequence[Workload], longest_start_s: float) -> Workload:
    """Return the workload that runs these one after another.

    They may differ only in the trainer's argv, its variables that are text, and its time limit and grace period.
    """
    first = turns[0]
    marker = marker_start(name)
    plan = {
        "turns": len(turns),
        "processes": first.processes,
        "port": PORT,
        "patience_s": _GATHERING_S,
        "marker": marker,
    }
    env = variables_filled_in_by_the_cluster(first)
    env["SLICEBENCH_TURNS"] = json.dumps(plan)
    if first.processes > 1:
        env["SLICEBENCH_TURNS_RANK"] = Fact.RANK
        env["SLICEBENCH_TURNS_LEAD"] = Fact.COORDINATOR_HOST
    for number, turn in enumerate(turns):
        env[f"SLICEBENCH_TURN_{number}"] = as_text(turn)
    argv = ("sh", "-c", _FIND_PYTHON, "turns", _script(), marker, *_pythons(turns))
    return replace(
        first,
        name=name,
        programs={**first.programs, "trainer": Program(argv, env)},
        turns=len(turns),
        fatal_exit_codes=(),
        time_limit_s=None,
        attempt_limit_s=_deadline_s(turns, longest_start_s),
        grace_s=max(turn.grace_s for turn in turns),
    )


def as_text(turn: Workload) -> str:
    """Return all that the pods need to know of one turn."""
    program = turn.program("trainer")
    details = {
        "argv": prepared(turn, program.argv),
        "env": {name: value for name, value in program.env.items() if isinstance(value, str)},
        "time_limit_s": turn.time_limit_s,
        "grace_s": turn.grace_s,
    }
    return json.dumps(details, ensure_ascii=False)


def variables_filled_in_by_the_cluster(turn: Workload) -> dict[str, EnvValue]:
    """Return the trainer's ranks, addresses and Secrets. They belong to the pod, so every turn gets them."""
    return {name: value for name, value in turn.program("trainer").env.items() if not isinstance(value, str)}


@cache
def _script() -> str:
    return Path(__file__).with_name("in_pod.py").read_text(encoding="utf-8")


def _pythons(turns: Sequence[Workload]) -> list[str]:
    """Return the Pythons to try. An image may keep its only one outside PATH, where a trainer's command names it."""
    pythons = ["python3", "python"]
    for turn in turns:
        pythons += [word for word in turn.program("trainer").argv if _is_path_of_a_python(word)]
    return list(dict.fromkeys(pythons))


def _is_path_of_a_python(word: str) -> bool:
    folder, _, name = word.rpartition("/")
    return folder.startswith("/") and folder.endswith("/bin") and name.rstrip("0123456789.") == "python"


def _deadline_s(turns: Sequence[Workload], longest_start_s: float) -> float | None:
    """The pods enforce each turn's limit. This frees the chips if they cannot, and no client is there."""
    total_s = longest_start_s
    for turn in turns:
        if not turn.time_limit_s:
            return None
        total_s += turn.time_limit_s + turn.grace_s + _BETWEEN_TURNS_S
    return total_s

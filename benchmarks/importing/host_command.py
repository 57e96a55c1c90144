"""Turn the shell text that each host runs into a trainer with its variables, `setup` and `after`."""

import re
from collections.abc import Mapping, Sequence
from pathlib import PurePosixPath
from typing import Any

from benchmarks.errors import InputError
from benchmarks.importing.chores import Chores, NotAsData
from benchmarks.importing.draft import Draft
from benchmarks.importing.scripts import CHATTER, TOO_MUCH, refuse_syntax_errors, stray_option_error
from benchmarks.importing.tool_options import is_loose_gap
from benchmarks.importing.variables import HOST_VARIABLES, Variables, gaps_in
from benchmarks.trainers.registry import BUILT_IN_TRAINERS, TRAINER_OF_COMMANDS, find_trainer
from xla_flags.named_files import FileReader
from xla_flags.routing import VARIABLES
from xla_flags.shell.programs import SHELLS, name_of
from xla_flags.shell.rewriting import with_values
from xla_flags.shell.state import State
from xla_flags.shell.steps import Step, steps_of
from xla_flags.shell.trace import Launch
from xla_flags.shell.values import GAP, shown, unknown, without_blanks

_PREPARES = {"uv", "conda", "sudo", "ray", "ldconfig", "nvidia-smi", "mount", "gcsfuse", "unzip", "xargs"}
_SENDS_WORK_ELSEWHERE = {"kubectl", "envsubst", "helm", "sbatch", "docker", "xpk", "gcluster"}
_NO_LAUNCH = (
    "No launch was found. `import` reads xpk's `workload create`, `gcluster job submit`, MaxText's benchmark_runner, a "
    "command that starts a trainer, or a manifest. If the script applies a manifest, import that file."
)


class _AnyName:
    """An image may set any variable."""

    def __contains__(self, name: object) -> bool:
        return True


def add_host_command(draft: Draft, read_file: FileReader, variables: Variables) -> None:
    """Add the keys for the draft's command. What cannot be taken apart without changing it stays one shell command."""
    assert draft.command is not None
    text = draft.command
    if draft.tool:
        refuse_syntax_errors(text, "the command for the pods")
        read_file = _no_file
    given = variables.for_shell(_AnyName() if draft.tool else HOST_VARIABLES, marks_blanks=not draft.tool)
    env = {name: value for name, value in draft.keys.get("env", {}).items() if isinstance(value, str)}
    state = State.starting_with(env, given)
    for name in HOST_VARIABLES | draft.keys.get("env", {}).keys():
        state.variables.setdefault(name, unknown(f"${name}"))

    steps = steps_of(text, state, read_file, _is_work)
    if any(step.trace.gave_up for step in steps):
        raise InputError(TOO_MUCH)
    work = [(step, launch) for step in steps for launch in step.trace.launches if _is_work(launch)]
    _check_programs([launch for _, launch in work], draft)
    for _, launch in work:
        variables.mentioned.update(name for name in given.assigned if launch.env.get(name) is not None)
    chores = Chores(steps, draft, variables)
    try:
        step, launch = _trainers_launch(work)
        keys = _trainers_keys(step, launch, chores, draft)
        around = chores.keys_around(step, launch)
        draft.add(around)
        draft.add(keys)
    except NotAsData as reason:
        argv = with_values(["bash", "-c", chores.whole_text(text)], chores.given_assignments())
        draft.add({"trainer": TRAINER_OF_COMMANDS, "command": list(argv)})
        if reason.args:
            draft.warn(f"the command stays shell text, with no params as data, because {reason}.")
    else:
        chores.tell()
        # A trainer's keys take a variable away with None.
        draft.keys["env"] = {name: value for name, value in draft.keys.get("env", {}).items() if value is not None}


def _no_file(path: PurePosixPath) -> None:
    """The files that a pod's command names are the image's, and not this machine's."""


def _is_work(launch: Launch) -> bool:
    program = name_of(launch.argv[0])
    installs = launch.argv[1:3] == ["-m", "pip"] or (program in _PREPARES and not _knows(launch.argv))
    return not (launch.is_utility or program in CHATTER or installs)


def _check_programs(launches: Sequence[Launch], draft: Draft) -> None:
    for launch in launches:
        if launch.argv[0].startswith("-"):
            raise stray_option_error(shown(launch.argv[0]))
    if draft.tool:
        return
    programs = [GAP.sub("x", launch.argv[0]) for launch in launches]
    if programs[:1] == ["FROM"]:
        raise InputError(
            "A Dockerfile holds no launch. To use its flags, give a file of its ENV lines to `run --xla-flags-file`."
        )
    are_programs = all(re.fullmatch(r"[\w./~+-]+", program) for program in programs)
    if not (programs and are_programs) or name_of(programs[-1]) in _SENDS_WORK_ELSEWHERE:
        raise InputError(_NO_LAUNCH)


def _keys_of_known_trainer(argv: Sequence[str], env: Mapping[str, str]) -> dict[str, Any] | None:
    for name in BUILT_IN_TRAINERS:
        keys = find_trainer(name).keys_for_argv(argv, env)
        if keys is not None:
            return {"trainer": name, **keys}
    return None


def _knows(argv: Sequence[str]) -> bool:
    try:
        return _keys_of_known_trainer(argv, {}) is not None
    except InputError:
        return True


def _trainers_launch(work: Sequence[tuple[Step, Launch]]) -> tuple[Step, Launch]:
    known = [(step, launch) for step, launch in work if _knows(launch.argv)]
    if any(launch.is_in_loop for _, launch in known):
        raise NotAsData("it starts the trainer in a loop. For a sweep, import one launch and add a `matrix`")
    if len(known) > 1:
        raise NotAsData("it starts the trainer more than once, or in branches that cannot be decided")
    if known:
        return known[0]
    if len(work) != 1 or work[0][1].is_in_loop or name_of(work[0][1].argv[0]) in SHELLS:
        raise NotAsData
    return work[0]


def _trainers_keys(step: Step, launch: Launch, chores: Chores, draft: Draft) -> dict[str, Any]:
    is_known_trainer = _knows(launch.argv)
    obstacle = chores.obstacle_in(step, launch)
    if obstacle:
        raise NotAsData(obstacle) if is_known_trainer else NotAsData
    if not is_known_trainer:
        return {"trainer": TRAINER_OF_COMMANDS, "command": _command(launch.argv, chores)}

    program, *arguments = map(chores.from_the_working_folder, launch.argv)
    env = {name: value for name, value in launch.env.items() if value is not None}
    loose_gaps = [argument for argument in arguments if argument and not GAP.sub("", argument)]
    try:
        keys = _keys_of_known_trainer([program, *(word for word in arguments if word not in loose_gaps)], env)
    except InputError as error:
        raise NotAsData(shown(str(error))) from None
    assert keys
    for word in loose_gaps:
        is_loose_gap(word, draft)
    if "steps" not in keys:
        draft.note("the launch gives no number of steps, so a trial takes the default. Set `steps`.")
    for variable in VARIABLES:
        if without_blanks(launch.unexported.get(variable) or "").strip() and not any(
            launch.env.get(name) for name in VARIABLES
        ):
            draft.warn(f"{variable} is set and never exported, so its flags are left out.")
    return keys


def _command(argv: Sequence[str], chores: Chores) -> list[str]:
    """Return the argv, unless only the host's shell can work out one of its words."""
    needs_a_shell = any(re.search(r"[*?]|(^|=)~|\{[^{}]*,", word) for word in argv)
    gaps = gaps_in(" ".join(argv))
    may_be_several_words = any(GAP.fullmatch(word) for word in argv)
    if (
        needs_a_shell
        or may_be_several_words
        or any(chores.is_known_on_the_host(gap) or "@" in shown(gap) for gap in gaps)
    ):
        raise NotAsData
    return list(argv)

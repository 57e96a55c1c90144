"""The pods' program, run as real processes that meet on loopback."""

import ast
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

from runner.events import STILL_RUNNING, Exited, Output
from runner.hardware.accelerators import find_accelerator
from runner.last_words.rules import ErrorRule, ErrorRules
from runner.turns import in_pod
from runner.turns.combining import combined
from runner.turns.splitting import NO_PYTHON, Splitter, TurnEnded
from runner.workload import Program, Workload, facts

RULES = ErrorRules(rules=(ErrorRule("lost my peer", is_follow_on=True),))


def turn(script, hosts=2, env=None, **fields):
    program = Program(("sh", "-c", script) if isinstance(script, str) else script, env or {})
    fields = {"grace_s": 0.2, "error_rules": RULES, **fields}
    return Workload("w", find_accelerator("cpu-1x1"), {"trainer": program}, slices=hosts, **fields)


class Pods:
    def __init__(self, folder):
        self.folder = folder
        self.processes = []

    def start(self, *turns, **pod_env):
        self.turns = turns
        workload = combined("w", turns, 60)
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        _, *arguments = workload.program("trainer").argv
        for rank in range(workload.processes):
            filled = facts(str(rank), "127.0.0.1", 1, 2)
            env = {name: filled.get(value, value) for name, value in workload.trainer_env().items()}
            env["SLICEBENCH_TURNS"] = json.dumps({**json.loads(env["SLICEBENCH_TURNS"]), "port": port})
            with (self.folder / f"log-{rank}").open("w") as log:
                env = {"PATH": path, **env, **pod_env}
                argv = [shutil.which("sh"), *arguments]
                self.processes.append(subprocess.Popen(argv, env=env, cwd=self.folder, stdout=log, stderr=log))

    def events(self):
        """Return the events of each turn, by the lead's log so far."""
        lines = (self.folder / "log-0").read_text().splitlines()
        by_turn = [[] for _ in self.turns]
        output = Output("w", 0, "trainer-0", lines, [time.time()] * len(lines))
        for number, event in Splitter("w", self.turns).take(output):
            by_turn[number].append(event)
        return by_turn

    def run(self, *turns, status=0, **pod_env):
        self.start(*turns, **pod_env)
        assert {process.wait(120) for process in self.processes} == {status}
        return self.events()


@pytest.fixture
def pods(tmp_path):
    started = Pods(tmp_path)
    yield started
    for process in started.processes:
        process.terminate()
        process.wait(60)


def lines_of(events):
    return [line for event in events if isinstance(event, Output) for line in event.lines]


def outcomes(by_turn):
    return [event.ended.outcome for events in by_turn for event in events if isinstance(event, TurnEnded)]


def exits_of(events):
    return [event for event in events if isinstance(event, Exited)]


def test_it_is_written_in_the_syntax_of_python_3_9_and_imports_nothing_of_ours():
    tree = ast.parse(Path(in_pod.__file__).read_text(), feature_version=(3, 9))
    modules = {node.module for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)}
    modules |= {alias.name for node in ast.walk(tree) if isinstance(node, ast.Import) for alias in node.names}
    assert {module.partition(".")[0] for module in modules} <= sys.stdlib_module_names


def test_each_turn_has_its_own_variables_and_lines(pods):
    say = 'echo "${WORD-unset} $FROM_IMAGE"; env | grep -c SLICEBENCH_TURN >&2; printf "no line end"'
    first, second = pods.run(turn(say, env={"WORD": "é $x", "FROM_IMAGE": "mine"}), turn(say), FROM_IMAGE="image")
    assert lines_of(first) == ["é $x mine", "0", "no line end"]
    assert lines_of(second) == ["unset image", "0", "no line end"]
    assert outcomes([first, second]) == ["succeeded", "succeeded"]


def test_a_turn_begins_only_when_nothing_is_left_of_the_last_on_any_host(pods):
    leave_a_daemon = """
    setsid sh -c 'trap "" TERM; echo $$ > daemon-$JAX_PROCESS_ID; exec sleep 600' &
    until [ -s daemon-$JAX_PROCESS_ID ]; do sleep 0.01; done
    [ $JAX_PROCESS_ID = 0 ] || { sleep 0.3; touch late; }
    """
    look = "test -e late && ! kill -0 $(cat daemon-0) && ! kill -0 $(cat daemon-1)"
    assert outcomes(pods.run(turn(leave_a_daemon), turn(look))) == ["succeeded", "succeeded"]


def test_a_crash_on_one_host_stops_the_others_and_is_reported_with_its_lines(pods):
    crash = "if [ $JAX_PROCESS_ID = 1 ]; then seq 100000; echo 'ValueError: no'; kill -s SEGV $$; fi; exec sleep 600"
    by_turn = pods.run(turn(crash), turn("true"))
    (exited,) = exits_of(by_turn[0])
    assert (exited.source, exited.exit_code, exited.tail[-2:]) == ("trainer-1", 139, ("100000", "ValueError: no"))
    assert outcomes(by_turn) == ["failed", "succeeded"]


def test_a_host_that_hangs_after_its_error_is_named_when_the_other_only_lost_it(pods):
    script = """
    if [ $JAX_PROCESS_ID = 1 ]; then python3 -S -c '{}[3]'; touch printed; exec sleep 600; fi
    until [ -e printed ]; do sleep 0.01; done
    python3 -S -c 'raise RuntimeError("lost my peer")'
    """
    (events,) = pods.run(turn(script))
    assert [(it.source, it.reason) for it in exits_of(events)] == [("trainer-0", ""), ("trainer-1", STILL_RUNNING)]


def test_a_time_limit_and_a_missing_program_end_only_their_own_turns(pods):
    deaf = turn("trap '' TERM; sleep 600", hosts=1, time_limit_s=0.2)
    by_turn = pods.run(deaf, turn(("no-such-program",), hosts=1), turn("true", hosts=1))
    assert outcomes(by_turn) == ["timed_out", "failed", "succeeded"]
    (exited,) = exits_of(by_turn[1])
    assert exited.exit_code == 127 and "cannot start no-such-program" in exited.tail[-1]


def test_a_pod_that_is_taken_away_lets_its_trainer_save_and_gives_the_turn_no_outcome(pods, cli):
    saving = "trap 'touch saved-$JAX_PROCESS_ID; exit 0' TERM; touch up-$JAX_PROCESS_ID; while :; do sleep 0.05; done"
    pods.start(turn(saving), turn("touch next"))
    cli.wait_until(lambda: len(list(pods.folder.glob("up-*"))) == 2)
    for process in reversed(pods.processes):
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 143
    assert outcomes(pods.events()) == []
    assert len(list(pods.folder.glob("saved-*"))) == 2 and not (pods.folder / "next").exists()


def test_pods_that_start_anew_leave_out_the_finished_turns(pods):
    pods.run(turn("touch first"), turn("touch second"), SLICEBENCH_TURNS_FINISHED="1")
    assert (pods.folder / "second").exists() and not (pods.folder / "first").exists()


def test_an_image_without_python_fails_every_turn_and_says_why(pods):
    by_turn = pods.run(turn("true", hosts=1), turn("true", hosts=1), status=127, PATH="/nowhere")
    assert [(events[-1].ended.outcome, events[-1].ended.message) for events in by_turn] == [("failed", NO_PYTHON)] * 2


def test_a_python_outside_the_path_is_found_where_the_trainer_names_it(pods):
    by_turn = pods.run(turn((sys.executable, "-S", "-c", "print(1)"), hosts=1), PATH="/nowhere")
    assert (lines_of(by_turn[0]), outcomes(by_turn)) == (["1"], ["succeeded"])

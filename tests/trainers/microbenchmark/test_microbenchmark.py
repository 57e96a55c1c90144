"""The recipe `microbenchmarks`, with real JAX."""

import json
import subprocess
import sys

import pytest

from benchmarks.trainers.microbenchmark import timing
from tests.conftest import ROOT
from tests.support.manifests import trainer_argv, trainer_env


def test_the_operations_give_the_right_results_and_count_their_work_as_nccl_tests_does():
    argv = [sys.executable, "-m", "tests.trainers.microbenchmark.check_operations"]
    ran = subprocess.run(argv, cwd=ROOT, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr


@pytest.mark.parametrize("queued_calls", [0, 3, 50])
def test_the_time_holds_all_the_work_of_the_timed_calls_and_no_compilation(monkeypatch, queued_calls):
    """As in JAX, a call returns at once. The clock moves only when its result is waited for."""
    waited_s = []

    class Result:
        def block_until_ready(self):
            is_first = not waited_s
            waited_s.append(100 if is_first else 2)

    monkeypatch.setattr(timing.time, "perf_counter", lambda: sum(waited_s))
    assert timing.seconds_per_call(Result, 10, queued_calls) == 2


def test_two_processes_give_a_figure_for_each_label(cli):
    options = {"collectives": ["all_reduce", "all_to_all"], "message_sizes": ["4KiB"], "matmul_sizes": [16], "calls": 2}
    recipe = cli.recipe(extends="microbenchmarks", accelerator="cpu-2x2", microbenchmark=options)
    [variant] = cli.json("run", recipe)["variants"]
    [trial] = variant["trials"]
    assert (trial["state"], variant["caveats"]) == ("succeeded", [])
    for name in ("bandwidth/all_reduce-4KiB", "bandwidth/all_to_all-4KiB", "matmul/16"):
        assert trial["metrics"][name] > 0


@pytest.mark.parametrize(("accelerator", "platform"), [("v6e-16", "tpu"), ("h100-80gb-8", "gpu")])
def test_a_slice_gets_sizes_that_fill_it(cli, accelerator, platform):
    [jobset] = cli.json("run", "microbenchmarks", "--set", f"accelerator={accelerator}", "--dry-run")["items"]
    *command, config = trainer_argv(jobset)[-4:]
    assert command == ["python3", "-m", "benchmarks.trainers.microbenchmark"]
    assert trainer_env(jobset)["SLICEBENCH_PLATFORM"] == platform
    config = timing.Config(**json.loads(config))
    assert (config.message_bytes["1GiB"], max(config.matmul_sizes), config.dtype) == (2**30, 16384, "bfloat16")


@pytest.mark.parametrize(
    ("keys", "advice"),
    [
        ({"accelerator": "cpu-1x1"}, "compare_by=matmul"),
        ({"microbenchmark": {"message_sizes": ["1GB"]}}, "such as 64MiB"),
        ({"microbenchmark": {"collectives": ["allreduce"]}}, "all_reduce"),
        ({"microbenchmark": {"collectives": [], "matmul_sizes": []}}, "nothing to time"),
        ({"steps": 5}, "microbenchmark.calls"),
        ({"extends": "builtin", "trainer": "microbenchmark"}, "extends: microbenchmarks"),
    ],
)
def test_what_cannot_be_timed_is_refused(cli, keys, advice):
    assert advice in cli.refusal("run", cli.recipe(**{"extends": "microbenchmarks", **keys}))

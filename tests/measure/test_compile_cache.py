"""Whether a trial hit the compile cache: from made-up logs, and from real JAX."""

import csv
import io

import pytest

from runner.events import LEAD, Ended, Gap, Interrupted, Output, Started
from tests.conftest import ROOT
from tests.support.cache_lines import HELPER, KEY, NO_ETILS, error, hit, miss
from tests.support.scripted_trials import T0, recorder_for, steps, successor_of, variant

STEP_LINES = steps(0, range(5), 10).lines


def said(lines, attempt=0, source=LEAD):
    return Output("w", attempt, source, lines, [T0 + 1 + position for position in range(len(lines))])


def summary_after(*events, ending="succeeded", **keys):
    recorder = recorder_for(variant(**keys))
    for event in (Started("w", 0, T0), *events, Ended("w", T0 + 100, ending)):
        recorder.take(event)
    return recorder.finish()


@pytest.mark.parametrize(
    ("lines", "outcome"),
    [
        ([], None),
        ([miss(HELPER), hit()], "hit"),
        ([hit(HELPER), miss()], "miss"),
        ([hit("pjit__train_step")], "hit"),
        pytest.param([miss(), hit()], "miss", id="it finds what it has just written"),
        pytest.param([hit(), error("reading")], "miss", id="the entry cannot be loaded"),
        pytest.param([error("reading", HELPER)], "miss", id="the cache cannot be opened"),
        ([hit(HELPER), hit("jit_update")], "hit"),
        ([miss(HELPER), miss("jit_update")], "miss"),
        pytest.param([hit(HELPER), miss("jit_update")], None, id="no program is known to be the step"),
        ([f"Persistent compilation cache hit for 'jit_train_step' with key 'jit_train_step-{KEY}'"], "hit"),
        (["PERSISTENT COMPILATION CACHE MISS for 'jit_train_step' with key 'k'"], "miss"),
        (["Cache hit for key: 'tokenizer'"], None),
    ],
)
def test_the_training_step_decides(lines, outcome):
    assert summary_after(said([*lines, *STEP_LINES])).compile_cache == outcome


def test_what_is_compiled_after_the_first_step_does_not_count():
    lines = [hit("jit_update"), *STEP_LINES[:2], miss("jit_evaluate")]
    assert summary_after(said(lines), said([miss("jit_save"), *STEP_LINES[2:]])).compile_cache == "hit"


def test_a_trial_misses_if_any_process_or_any_attempt_before_its_first_step_compiled():
    assert summary_after(said([miss()], source="trainer-1"), said([hit(), *STEP_LINES])).compile_cache == "miss"
    restart = [Interrupted("w", 0, T0 + 20, "restart"), Started("w", 1, T0 + 21)]
    assert summary_after(said([miss()]), *restart, said([hit()], 1), steps(1, range(5), 30)).compile_cache == "miss"
    assert summary_after(said([hit(), *STEP_LINES]), *restart, said([miss()], 1)).compile_cache == "hit"


def test_helpers_alone_tell_nothing_of_a_start_that_was_not_seen_whole():
    assert summary_after(said([hit(HELPER)]), ending="failed").compile_cache is None
    assert summary_after(said([hit(HELPER)]), Gap("w", 0, T0 + 2, "rotated"), said(STEP_LINES)).compile_cache is None


def test_a_benchmark_with_no_steps_is_judged_by_all_its_programs():
    keys = {"metrics": {"rate": {"pattern": r"rate=(?P<value>\d+)", "unit": "GB/s", "better": "higher"}}}
    lines = [hit("jit_psum"), "rate=3", hit("jit_matmul")]
    assert summary_after(said(lines), **keys, compare_by="rate").compile_cache == "hit"


def test_the_next_client_knows_what_the_first_one_read():
    first = recorder_for(variant())
    first.take(Started("w", 0, T0))
    first.take(said([miss(), error("writing")]))
    first.flush()
    second = successor_of(first)
    second.take(said([hit(), *STEP_LINES]))
    second.take(Ended("w", T0 + 100, "succeeded"))
    summary = second.finish()
    assert (summary.compile_cache, summary.evidence.cache_error) == ("miss", NO_ETILS)


def test_a_secret_in_jaxs_error_is_not_stored(monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_9fK2xQ7LmZ4pW8sVb3Nd")
    lines = [error("writing", reason="OSError: denied for hf_9fK2xQ7LmZ4pW8sVb3Nd"), *STEP_LINES]
    stored = summary_after(said(lines)).evidence.cache_error
    assert stored.startswith("OSError: denied for ")
    assert "9fK2xQ7" not in stored


def test_real_jax_misses_then_hits_and_misses_with_other_flags(cli, tmp_path):
    params = {"layers": 1, "width": 16, "heads": 2, "seq_len": 8}
    flags = {"add": ["--xla_backend_optimization_level=0"]}  # This compiles soonest.
    recipe = cli.recipe(trainer="builtin", params=params, steps=4, xla_flags=flags, compile_cache="cache")

    [twice] = cli.json("run", recipe, "--set=repeats=2", "--run-id=twice")["variants"]
    [other] = cli.json("run", recipe, "--add-xla-flag=--xla_cpu_multi_thread_eigen=false")["variants"]

    assert [trial["compile_cache"] for trial in (*twice["trials"], *other["trials"])] == ["miss", "hit", "miss"]
    assert twice["trials"][0]["loss"] == twice["trials"][1]["loss"]
    assert len(list((tmp_path / "cache").glob("jit_train_step-*"))) == 2
    assert not [caveat for caveat in twice["caveats"] if "cache" in caveat["kind"]]
    assert cli("logs", "twice").stdout.count("jax._src") <= 4
    shown = cli("show", "twice").stdout
    assert "cache hits" in shown
    assert " 1/2" in shown
    rows = csv.DictReader(io.StringIO(cli("export", "twice", "--format=csv").stdout))
    assert [row["compile_cache"] for row in rows] == ["miss", "hit"]


def test_real_jax_says_why_it_cannot_use_a_cache(cli):
    """A path below a file is a place that not even root can write to."""
    recipe = cli.recipe(
        extends="microbenchmarks", accelerator="cpu-1x2", repeats=1, compile_cache=str(ROOT / "Makefile/x")
    )
    small = "microbenchmark={collectives: [all_reduce], message_sizes: [1KiB], matmul_sizes: [8], calls: 1}"

    [result] = cli.json("run", recipe, "--set", small)["variants"]

    assert [trial["compile_cache"] for trial in result["trials"]] == ["miss"]
    [caveat] = result["caveats"]
    assert caveat["kind"] == "compile_cache_error"
    assert "NotADirectoryError" in caveat["message"]

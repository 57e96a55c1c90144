"""What `profile` gives each trainer, which steps it leaves untimed, and what is said of it before a run."""

import json

import pytest

from benchmarks.checks.artifacts import artifact_warnings
from benchmarks.checks.blockers import blockers
from benchmarks.planning.artifacts import named_files
from benchmarks.trainers.files import HLO_GLOB
from runner.events import LEAD, Output
from tests.support.manifests import trainer_argv
from tests.support.scripted_trials import T0, recorder_for, steps, summary_of, variant

BUILTIN = {"command": None, "trainer": "builtin"}
MAXTEXT = {"command": None, "trainer": "maxtext", "accelerator": "v6e-16"}
AXLEARN = {"command": None, "axlearn": {"module": "m", "config": "c"}}
PATHWAYS = {**MAXTEXT, "framework": "pathways"}
RATE = {"pattern": "(?P<value>.+)", "unit": "GB/s", "better": "higher"}
MICROBENCHMARK = {"command": None, "trainer": "microbenchmark", "metrics": {"rate": RATE}, "compare_by": "rate"}
DUMP = {"xla_flags": {"add": ["--xla_dump_to={output_dir}/hlo"]}}


def on_cluster(output_dir=None, **volume):
    volumes = [{"path": "/mnt", **volume}] if volume else []
    return {"cluster": {"context": "c", "volumes": volumes}, "output_dir": output_dir}


@pytest.fixture
def argv(cli):
    return lambda **keys: trainer_argv(cli.json("run", cli.recipe(**keys), "--dry-run")["items"][0])


def test_the_builtin_trainer_hears_of_a_profile_only_if_there_is_one(argv):
    assert "profile" not in argv(**BUILTIN, profile=False, artifacts={"all": "**"})[-1]
    config = json.loads(argv(**BUILTIN, profile={"steps": 2})[-1])
    assert (config["profile_first_step"], config["profile_steps"]) == (5, 2)


def test_for_maxtext_the_key_wins_over_its_section_and_params_win_over_both(argv):
    wanted = {"profiler=xplane", "skip_first_n_steps_for_profiler=7", "profiler_steps=1"}
    keys = {**MAXTEXT, "maxtext": {"profile": {"first_step": 2}}}
    assert wanted <= set(argv(**keys, profile={"first_step": 7}, params={"profiler_steps": 1}))
    assert "profiler=xplane" not in argv(**keys, profile=False)


def test_axlearn_gets_its_flags(argv):
    assert {"--trace_at_steps=5", "--n_steps_for_each_trace=3"} <= set(argv(**AXLEARN, profile=True))
    assert not [word for word in argv(**AXLEARN) if "trace" in word]


@pytest.mark.parametrize("keys", [{}, BUILTIN, MAXTEXT])
@pytest.mark.parametrize("start", [0, 100])
def test_profiled_steps_and_the_two_after_them_are_not_timed(keys, start):
    recorder = recorder_for(variant(**keys, steps=start + 20, profile=True))
    for index in range(20):
        recorder.take(steps(0, [start + index], index, seconds=9 if 5 <= index <= 9 else 1))
    summary = summary_of(recorder)
    assert (summary.timed_steps, summary.mean_step_time_s) == (13, 1)


@pytest.mark.parametrize("keys", [{"profile": {"first_step": 10}}, {"params": {"trace_at_steps": [10, 500]}}])
@pytest.mark.parametrize("start", [1, 5])
def test_axlearn_counts_from_1_and_keeps_to_its_numbers_after_a_restart(keys, start):
    recorder = recorder_for(variant(**AXLEARN, steps=30, **keys))
    at = T0
    for number in range(start, 25):
        at += 9 if 11 <= number <= 15 else 1
        recorder.take(Output("w", 0, LEAD, [f"gpt_trainer process   0 step {number:8}] loss=2.5"], [at]))
    summary = summary_of(recorder)
    assert (summary.timed_steps, summary.mean_step_time_s) == (25 - start - 2 - 5, 1)


@pytest.mark.parametrize(
    ("keys", "folders"),
    [
        ({}, {}),
        ({"profile": True}, {"profile": "{output_dir}"}),
        ({"profile": True, "artifacts": {"profile": None}}, {}),
        ({**AXLEARN, "profile": True}, {"profile": "{output_dir}/summaries"}),
        ({**MAXTEXT, "maxtext": {"profile": True}}, {"profile": "{output_dir}/{run_name}/tensorboard"}),
        ({**MAXTEXT, "params": {"profiler": "xplane", "run_name": "x"}}, {"profile": "{output_dir}/x/tensorboard"}),
        (
            {**MAXTEXT, "profile": True, "params": {"base_output_directory": "gs://other/"}},
            {"profile": "gs://other/{run_name}/tensorboard"},
        ),
        ({**MAXTEXT, "params": {"profiler": "nsys"}}, {}),
        ({**MAXTEXT, "maxtext": {"hlo_dump": True}}, {"hlo": "{output_dir}/hlo"}),
        (
            {**MAXTEXT, "maxtext": {"hlo_dump": True}, "output_dir": "gs://bucket"},
            {"hlo": "{output_dir}/{run_name}/xla_dump"},
        ),
        ({**PATHWAYS, "maxtext": {"hlo_dump": True}, "output_dir": "gs://bucket"}, {"hlo": "{output_dir}/hlo"}),
        ({"xla_flags": {"add": ["--xla_dump_to='{output_dir}/my dumps/'"]}}, {"hlo": "{output_dir}/my dumps"}),
        ({"xla_flags": {"add": ["--xla_dump_to={output_dir}/../hlo"]}}, {}),
        ({"xla_flags": {"add": ["--xla_dump_to=/tmp/hlo"]}}, {}),
    ],
)
def test_files_that_are_named_without_an_entry(keys, folders):
    assert {name: files.folder for name, files in named_files(variant(**keys)).items()} == folders


def test_the_recipes_own_entry_wins():
    assert named_files(variant(**DUMP))["hlo"].glob == HLO_GLOB
    assert named_files(variant(**DUMP, artifacts={"hlo": "./hlo//*.ll"}))["hlo"][:2] == ("{output_dir}", "hlo/*.ll")


@pytest.mark.parametrize(
    "keys",
    [
        {**BUILTIN, "profile": True},
        {"profile": True},
        {"profile": True, **DUMP, **on_cluster("gs://bucket/out")},
        {"profile": True, **on_cluster("/mnt/out", bucket="bucket")},
        {**PATHWAYS, "profile": True, **on_cluster("gs://bucket/out")},
        {**BUILTIN, "profile": True, "framework": "pathways"},
        {**MAXTEXT, "params": {"profiler": "xplane"}, **on_cluster()},
        {**MAXTEXT, "maxtext": {"hlo_dump": True}},
        {**AXLEARN, "profile": True, "steps": 9},
    ],
)
def test_nothing_is_said_of_a_recipe_that_will_work(keys):
    assert [*artifact_warnings(variant(**keys)), *blockers([variant(**keys)])] == []


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"profile": True, **DUMP, **on_cluster()}, "`hlo` and `profile` go to the pod's own disk"),
        ({"artifacts": {"a": "*"}, **on_cluster("/data", pvc="claim")}, "lost with it"),
        ({**MAXTEXT, "maxtext": {"profile": True}, **on_cluster()}, "lost with it"),
        ({"artifacts": {"a": "*"}, **on_cluster("/mnt/out", pvc="claim")}, "outlive the pod, but cannot be listed"),
        ({"artifacts": {"a": "*"}, "output_dir": "s3://bucket"}, "cannot be listed"),
        ({**AXLEARN, "profile": True, "params": {"trainer_dir": "/data"}}, "the same for every trial"),
        ({**MICROBENCHMARK, "accelerator": "cpu-1x2", "profile": True}, "cannot take one"),
        ({**MAXTEXT, "profile": True, "params": {"profiler": ""}}, "params turn the profiler off"),
        ({"profile": {"first_step": 1}}, "Set `profile.first_step` to 2 or more"),
        ({"profile": {"first_step": 0}, "warmup_steps": 0}, "Set `profile.first_step` to 1 or more"),
        ({"profile": True, "steps": 7}, "ends after 2 of the profile's 3 steps"),
        ({"profile": {"first_step": 3}, "steps": 9}, "only 2 of the 9 steps to be timed. Raise `steps` to 11"),
        ({**MAXTEXT, **DUMP}, 'leaves no HLO dump. Set params.jax_cache_dir to ""'),
        ({**PATHWAYS, "params": {"profiler": "xplane"}, **on_cluster()}, "Pathways' profiler raises"),
        ({"profile": True, "framework": "pathways", "accelerator": "v6e-16"}, "Pathways' profiler raises"),
    ],
)
def test_warnings(keys, words):
    [warning] = artifact_warnings(variant(**keys))
    assert words in warning
    assert blockers([variant(**keys)]) == []


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({**BUILTIN, "steps": 5}, "after the last of 5 steps. Raise `steps` to 13"),
        ({**MAXTEXT, "steps": 5}, "after the last of 5 steps"),
        ({**AXLEARN, "steps": 8}, "before it writes its profile"),
        ({**BUILTIN, "steps": 10, "warmup_steps": 5}, "none of the 10 steps"),
        ({**PATHWAYS, **on_cluster("/mnt/out", bucket="bucket")}, "Pathways' profiler raises"),
    ],
)
def test_blockers(keys, words):
    [blocker] = blockers([variant(**keys, profile=True)])
    assert words in blocker


def test_a_blocker_stops_a_run_and_a_dry_run_warns(cli):
    recipe = cli.recipe(steps=4, profile=True)
    assert "after the last of 4 steps" in cli.refusal("run", recipe)
    assert "a real run would be refused. The profile" in cli("run", recipe, "--dry-run").stderr
    assert "while the trainer compiles" in cli("run", recipe, "--dry-run", "--set=profile.first_step=0").stderr


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"artifacts": {"a": "/tmp/*"}}, "full address"),
        ({"artifacts": {"a": "gs://bucket/*"}}, "full address"),
        ({"artifacts": {"a": "x/../../*"}}, "files of another trial"),
        ({"artifacts": {"a": "{output_dir}/*"}}, "leave that out"),
        ({"artifacts": {"a": "profile/"}}, "End it with **"),
        ({"artifacts": {"a": "x\0"}}, "artifacts.a"),
        ({"artifacts": {"a b": "*"}}, "letters, digits"),
        ({"artifacts": ["*"]}, "artifacts"),
        ({"profile": {"steps": 0}}, "profile.steps"),
        ({"profile": {"first": 1}}, "first_step"),
        ({"params": {"profile_steps": 1}}, "no such param"),
    ],
)
def test_bad_input_is_refused(cli, keys, words):
    assert words in cli.refusal("run", cli.recipe(**keys), "--dry-run")

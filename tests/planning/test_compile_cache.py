"""What `compile_cache` gives each trainer, what it refuses, and what it warns of."""

import json

import pytest

from benchmarks.checks.static import static_findings
from benchmarks.errors import InputError
from benchmarks.planning.plan import make_plan
from benchmarks.planning.request import Request
from benchmarks.planning.trials import RunIdentity, Trial, workload_for
from benchmarks.spec.layers import Layer
from benchmarks.spec.secrets import Secrets
from benchmarks.store.formats import decode, encode
from benchmarks.store.records import AddedVariant
from benchmarks.trainers.command import Command
from runner.workload import Program

BUCKET = "gs://bucket/cache"
RUN = RunIdentity(id="run", name="recipe", user="me", output_dir="/out", local=False)
COMMAND = {"command": ["train"]}
MAXTEXT = {"trainer": "maxtext", "accelerator": "v6e-8"}
AXLEARN = {"axlearn": {"module": "m", "config": "c"}, "accelerator": "v6e-8"}
PATHWAYS = {**MAXTEXT, "framework": "pathways"}
IN_PODS = {"cluster": {"context": "gke"}, "image": "image:1"}


def variant(**keys):
    return make_plan(Request([Layer({"compile_cache": BUCKET, **keys}, "test")])).variants[0]


def workload(**keys):
    return workload_for(RUN, Trial(variant(**keys), 1), Secrets())


def trainer(**keys):
    return workload(**keys).programs["trainer"]


def warnings(**keys):
    return [finding.message for finding in static_findings(variant(**keys)) if "compile_cache" in finding.message]


def with_volume(**volume):
    cluster = {"context": "gke", "volumes": [{"path": "/mnt", **volume}]}
    return {**COMMAND, "compile_cache": "/mnt/cache", "cluster": cluster}


@pytest.mark.parametrize("keys", [{"trainer": "builtin"}, COMMAND, MAXTEXT, AXLEARN], ids=str)
def test_each_trainer_gets_these_variables_and_no_other_change(keys):
    without = trainer(**keys, compile_cache=None).env
    assert trainer(**keys).env == {
        **without,
        "JAX_COMPILATION_CACHE_DIR": BUCKET,
        "JAX_ENABLE_COMPILATION_CACHE": "true",
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
        "JAX_PERSISTENT_CACHE_MIN_ENTRY_SIZE_BYTES": "-1",
        "JAX_PERSISTENT_CACHE_ENABLE_XLA_CACHES": "none",
        "JAX_DEBUG_LOG_MODULES": "jax._src.lru_cache",
        "JAX_LOGGING_LEVEL": "WARNING",
    }
    assert not [name for name in without if "CACHE" in name or "LOG" in name]
    assert warnings(**keys, **IN_PODS) == []


def test_the_users_own_variables_stay():
    own = {"JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "5", "JAX_LOGGING_LEVEL": "DEBUG"}
    env = trainer(env={**own, "JAX_DEBUG_LOG_MODULES": "jax._src.dispatch", "JAX_COMPILATION_CACHE_DIR": BUCKET}).env
    assert own.items() <= env.items()
    assert env["JAX_DEBUG_LOG_MODULES"] == "jax._src.dispatch,jax._src.lru_cache"
    assert trainer(env={"TF_CPP_MIN_LOG_LEVEL": "0"}).env["JAX_LOGGING_LEVEL"] == "INFO"


@pytest.mark.parametrize("params", [{}, {"jax_cache_dir": ""}, {"jax_cache_dir": f"{BUCKET}/"}], ids=str)
def test_maxtext_is_given_the_folder_as_its_param_too(params):
    argv = trainer(**MAXTEXT, params=params).argv
    assert [word for word in argv if word.startswith("jax_cache_dir=")] == [f"jax_cache_dir={BUCKET}"]


@pytest.mark.parametrize(
    "keys",
    [
        {"maxtext": {"hlo_dump": True}},
        {"maxtext": {"hlo_dump": True}, "output_dir": "gs://bucket/out"},
        {"params": {"dump_hlo": True}},
    ],
    ids=str,
)
def test_maxtext_compiles_anew_when_it_is_to_dump_its_hlo(keys):
    assert trainer(**MAXTEXT, **keys) == trainer(**MAXTEXT, **keys, compile_cache=None)
    [warning] = warnings(**MAXTEXT, **keys)
    assert "dump its HLO" in warning


def test_a_folder_on_this_machine_gets_its_full_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    assert variant(compile_cache="cache/").settings.compile_cache == str(tmp_path / "cache")
    assert variant(compile_cache="~/cache").settings.compile_cache == str(tmp_path / "home/cache")
    assert warnings(compile_cache="cache") == []


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"compile_cache": "s3://bucket/cache"}, "Give gs://BUCKET/FOLDER, or a folder"),
        ({"compile_cache": "gs://"}, "Give gs://BUCKET/FOLDER, or a folder"),
        ({"compile_cache": "{output_dir}/cache"}, "each trial would have an empty cache"),
        ({"compile_cache": "~/cache", **IN_PODS}, "is no full path"),
        ({"compile_cache": "~no-such-user/cache"}, "home folder"),
        ({"env": {"JAX_COMPILATION_CACHE_DIR": "/other"}}, "env.JAX_COMPILATION_CACHE_DIR name different"),
        ({"role_env": {"trainer": {"JAX_COMPILATION_CACHE_DIR": ""}}}, "name different compile caches"),
        ({"env": {"JAX_ENABLE_COMPILATION_CACHE": "False"}}, "turns off what `compile_cache` asks for"),
        ({**MAXTEXT, "params": {"jax_cache_dir": "gs://other"}}, "params.jax_cache_dir name different"),
        ({**MAXTEXT, "env": {"M_JAX_CACHE_DIR": "/other"}}, "env.M_JAX_CACHE_DIR"),
    ],
    ids=str,
)
def test_a_bad_place_or_a_contradiction_is_refused(keys, words):
    with pytest.raises(InputError, match=words):
        variant(**keys)


def test_a_trainer_that_names_another_folder_itself_is_refused(monkeypatch):
    monkeypatch.setattr(Command, "program", lambda *_: Program(("train",), {"JAX_COMPILATION_CACHE_DIR": "/own"}))
    with pytest.raises(InputError, match="sets JAX_COMPILATION_CACHE_DIR to another folder"):
        workload(**COMMAND)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"compile_cache": "/tmp/cache", **IN_PODS}, "dies with the pod"),
        ({**with_volume(pvc="disk"), "compile_cache": "/mnt2/cache"}, "dies with the pod"),
        (with_volume(pvc="disk", read_only=True), "read-only"),
        (with_volume(host_path="/var/cache"), "node's own disk"),
        ({"compile_cache": f"{__file__}/cache"}, "not a folder that you can write to"),
        ({"trainer": "builtin"}, "etils[epath-gcs]"),
        ({**COMMAND, "accelerator": "cpu-2x1"}, "only the first process"),
        ({**COMMAND, "accelerator": "h100-80gb-8"}, "autotuning"),
        ({**COMMAND, "compare_by": "first_step"}, "mixes"),
        ({**COMMAND, "xla_flags": {"add": ["--xla_dump_to=/dumps"]}}, "gets no dump"),
        ({**COMMAND, "setup": ["export JAX_COMPILATION_CACHE_DIR=/other"]}, "takes the place of `compile_cache`"),
        ({"command": ["python", "-m", "MaxText.train"]}, "jax_cache_dir=$JAX_COMPILATION_CACHE_DIR"),
        ({**MAXTEXT, **IN_PODS, "params": {"jax_cache_dir": ""}}, "turns the cache on"),
        ({**MAXTEXT, **IN_PODS, "params": {"jax_debug_log_modules": "jax._src.dispatch"}}, "replaces the logger"),
        ({**PATHWAYS, "compile_cache": "/mnt/cache"}, "must be in a bucket"),
        ({**PATHWAYS, "pathways": {"scratch": "gs://other/tmp"}}, "keeps its cache in `pathways.scratch`"),
        ({**PATHWAYS, "compare_by": "first_step"}, "pathways.cold_cache: false"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_would_keep_it_from_working_is_warned_of(keys, words):
    messages = [finding.message for finding in static_findings(variant(**keys))]
    assert sum(words in message for message in messages) == 1, messages


def test_a_folder_on_a_shared_volume_passes_in_silence():
    assert warnings(**with_volume(bucket="bucket")) == []


def test_pathways_keeps_its_own_cache_below_the_folder(cli):
    sent = workload(**PATHWAYS, output_dir="gs://output/runs")
    assert (sent.pathways.scratch, sent.pathways.cold_cache) == (f"{BUCKET}/pathways", False)
    assert sent.programs == workload(**PATHWAYS, output_dir="gs://output/runs", compile_cache=None).programs
    assert workload(**PATHWAYS, pathways={"scratch": "gs://other/tmp"}).pathways.scratch == "gs://other/tmp"
    dry_run = cli("run", cli.recipe(**PATHWAYS, compile_cache=BUCKET, image="image:1"), "--dry-run")
    assert f"{BUCKET}/pathways" in dry_run.stdout
    assert "scratch files" not in dry_run.stderr


def test_only_a_variant_that_has_the_key_stores_it():
    without = json.loads(encode(AddedVariant(variant=variant(compile_cache=None))))
    assert without["format"] == 1
    assert "compile_cache" not in without["variant"]["settings"]
    stored = decode(encode(AddedVariant(variant=variant())), AddedVariant)
    assert (stored.format, stored.variant.settings.compile_cache) == (2, BUCKET)

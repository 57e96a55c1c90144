import hashlib
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks import catalogue
from benchmarks.catalogue import CatalogueError, built_in_models, find_model, with_own_models
from benchmarks.trainers.maxtext.trainer import MaxText
from xla_flags import BUNDLES, Bundle, Edit, Target, resolve

MODELS = built_in_models()
LINES = (Path(__file__).parent / "maxtext_model_digests.txt").read_text().splitlines()
UPSTREAM = {line.split()[-1]: line.split()[:-1] for line in LINES if not line.startswith("#")}


def digest(value):
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:10]


def own(**tables):
    return with_own_models(tables, "mine.yaml", MODELS)


def test_the_models_without_a_source_of_their_own_are_upstreams_66():
    assert len(UPSTREAM) == 66
    assert {name for name, model in MODELS.items() if not model.source} == UPSTREAM.keys()


@pytest.mark.parametrize("name", UPSTREAM)
def test_params_and_flags_equal_upstreams(name):
    model = MODELS[name]
    mcjax, pathways = (resolve(model.edits, Target("tpu", pathways)) for pathways in (False, True))
    settings = [model.model_type, model.tuned_for, dict(model.params), dict(model.pathways_params), list(model.needs)]
    on_trainer = sorted(mcjax.env("trainer").get("LIBTPU_INIT_ARGS", "").split())
    on_servers = [sorted(pathways.args(role)) for role in ("proxy", "server", "worker")]
    assert [digest(settings), digest(on_trainer), digest(on_servers)] == UPSTREAM[name]
    assert not (mcjax.warnings or pathways.warnings or pathways.skipped)
    assert {edit.origin for edit in model.edits} <= {f"model {name}"}
    assert len(set(model.edits)) == len(model.edits)


def test_only_real_data_needs_anything_and_no_place_is_baked_in():
    for model in MODELS.values():
        assert bool(model.needs) == (model.params.get("dataset_type") != "synthetic"), model.name
        assert not [value for value in model.params.values() if re.match(r"gs://|/|\$", str(value))]


def test_broken_and_multi_slice_models_are_marked():
    assert {name for name, model in MODELS.items() if model.broken} == {"custom_moe_700b", "deepseek3_671b_v5p_1024"}
    assert {
        name: MaxText().fewest_slices(model) for name, model in MODELS.items() if MaxText().fewest_slices(model) != 1
    } == {
        "llama3_1_405b_8192_fsdp_dcn": 2,
        "llama3_1_405b_8192_pure_fsdp_ici": 2,
        "deepseek_v3_ep16": 2,
    }


def test_the_built_in_tables_pass_the_checks_for_users_own():
    assert with_own_models(catalogue.built_in_tables(), "the catalogue", {}).keys() == MODELS.keys()


def test_every_problem_of_a_table_is_reported_at_once():
    with pytest.raises(CatalogueError) as refusal:
        own(mine={"model_type": 7, "param": {}})
    assert set(str(refusal.value).splitlines()) == {
        "mine.yaml: mine: model_type: expected text, not 7.",
        "mine.yaml: mine: param: unknown key. Did you mean params?",
    }


def test_one_user_of_a_model_cannot_change_it_for_the_next():
    with pytest.raises(TypeError):
        MODELS["default_32"].params["steps"] = 1


def test_names_fold_and_a_near_miss_is_named():
    assert find_model("Llama3-1-8B-8192", MODELS) is MODELS["llama3_1_8b_8192"]
    with pytest.raises(CatalogueError, match=r"Did you mean mistral_7b\?"):
        find_model("mistrel_7b", MODELS)


def test_an_own_model_extends_a_built_in_one_and_a_family():
    models = own(
        mine={
            "extends": ["Llama2-7B-4096", "_wide"],
            "params": {"per_device_batch_size": 2},
            "unset": ["profiler"],
            "xla_flags": {"remove": ["cf_for_all_gather"], "worker": {"add": ["--megascale_x=1"]}},
        },
        _wide={"params": {"dcn_fsdp_parallelism": 4, "per_device_batch_size": 9}},
    )
    mine, expected = models["mine"], dict(MODELS["llama2_7b_4096"].params)
    del expected["profiler"]
    assert models.keys() - MODELS.keys() == {"mine"}
    assert (mine.model_type, mine.tuned_for, MaxText().fewest_slices(mine)) == ("llama2-7b", "tpu-v6e", 4)
    assert mine.params == expected | {"dcn_fsdp_parallelism": 4, "per_device_batch_size": 2}
    assert [(flag.role, flag.text, flag.origin) for flag in resolve(mine.edits, Target("tpu", True)).flags] == [
        ("proxy", "--xla_tpu_scoped_vmem_limit_kib=98304", "model mine"),
        ("worker", "--megascale_x=1", "model mine"),
    ]


def test_extending_meets_needs_and_mends_what_is_broken():
    models = own(
        fed={"extends": "llama2_70b_4096_rd_lr", "params": {"dataset_path": "gs://c4"}},
        hungry={"extends": "fed", "needs": {"dataset_path": "yours"}, "unset": "pathways_params.checkpoint_period"},
        mended={"extends": "custom_moe_700b", "params": {"base_moe_mlp_dim": 32768}},
    )
    assert not models["fed"].needs
    assert list(models["hungry"].needs) == ["dataset_path"]
    assert "dataset_path" not in models["hungry"].params
    assert models["fed"].pathways_params.keys() - models["hungry"].pathways_params.keys() == {"checkpoint_period"}
    assert models["mended"].broken is None


def test_an_own_model_may_use_an_own_bundle():
    tables = {"mine": {"model_type": "default", "xla_flags": {"bundles": ["ours"]}}}
    models = with_own_models(tables, "mine.yaml", {}, {"ours": Bundle("ours", ("--xla_x=1",))})
    assert models["mine"].edits == (Edit("add_bundle", "ours", "model mine", set_by="model"),)


@pytest.mark.parametrize(
    ("table", "words"),
    [
        (None, "mine: expected a map, not nothing."),
        ({}, "mine has no model_type"),
        ({"param": {}}, "mine: param: unknown key. Did you mean params?"),
        ({"params": ["a"]}, "mine: params: expected a map, not ['a']."),
        ({"model_type": 7}, "mine: model_type: expected text, not 7."),
        ({"tuned_for": "v6e"}, "mine: tuned_for: there is no chip 'v6e'. Did you mean tpu-v6e?"),
        ({"needs": {"dataset_path": None}}, "mine: needs.dataset_path: expected text, not nothing."),
        ({"needs": {"a": "b"}, "params": {"a": 1}}, "a in both params and needs"),
        ({"extends": "mistral7b"}, "Did you mean mistral_7b?"),
        ({"extends": "mine"}, "mine extends mine"),
        ({"extends": [1]}, "mine: extends[0]: expected text, not 1."),
        ({"extends": "mistral_7b", "unset": ["profilr"]}, "Did you mean profiler?"),
        ({"xla_flags": {"workers": {}}}, "Did you mean worker?"),
        ({"xla_flags": {"worker": {"proxy": {}}}}, "mine: xla_flags.worker.proxy: unknown key."),
        ({"extends": "mistral_7b", "xla_flags": {"bundles": ["host_ofload"]}}, "Did you mean host_offload?"),
        ({"extends": "mistral_7b", "xla_flags": {"worker": {"add": ["xla_x=1"]}}}, "two dashes"),
        ({"extends": "mistral_7b", "xla_flags": {"remove": ["xla_nothing"]}}, "matches none of the model's flags"),
    ],
)
def test_a_bad_table_is_refused_with_its_place(table, words):
    with pytest.raises(CatalogueError, match=rf"^mine\.yaml: .*{re.escape(words)}"):
        own(mine=table)


@pytest.mark.parametrize("tables", [["mine"], {7: {}}, {"a b": {}}, {"": {}}], ids=str)
def test_bad_names_are_refused(tables):
    with pytest.raises(CatalogueError, match=r"^mine\.yaml: .*name"):
        with_own_models(tables, "mine.yaml", MODELS)


def test_a_taken_name_is_refused_with_both_places():
    table = {"model_type": "default"}
    with pytest.raises(CatalogueError, match=r"Mistral-7B in mine\.yaml .* mistral_7b in the built-in catalogue"):
        own(**{"Mistral-7B": table})
    with pytest.raises(CatalogueError, match=r"a-b in mine\.yaml .* a_b in mine\.yaml"):
        own(**{"a_b": table, "a-b": table})
    with pytest.raises(CatalogueError, match=r"A in yours\.yaml .* a in mine\.yaml"):
        with_own_models({"A": table}, "yours.yaml", own(a=table))


def xla_reads(flags):
    code = "from jaxlib.xla_client import CompileOptions; CompileOptions().executable_build_options.debug_options"
    return subprocess.run([sys.executable, "-c", code], env=os.environ | flags, capture_output=True, text=True)


def xla_flags_of(bundle, platform):
    what = f"{bundle.name}=95" if bundle.parameter else bundle.name
    return resolve([Edit("add_bundle", what, "test")], Target(platform)).env("trainer").get("XLA_FLAGS", "")


def test_jaxlib_takes_every_flag_of_the_gpu_and_neuron_bundles():
    lines = [xla_flags_of(b, platform) for b in BUNDLES.values() for platform in b.platforms if platform != "tpu"]
    assert any("xla_gpu_" in line for line in lines)
    taken = xla_reads({"XLA_FLAGS": " ".join(lines)})
    assert taken.returncode == 0, taken.stderr
    assert xla_reads({"XLA_FLAGS": "--xla_gpu_no_such_flag=true"}).returncode != 0


def test_neuron_bundles_keep_their_spelling():
    edits = [
        Edit("add_bundle", name, "test")
        for name in ("neuron_llm_training", "neuron_optlevel=1", "neuron_concat_graphs=8")
    ]
    assert resolve(edits, Target("neuron")).env("trainer") == {
        "NEURON_CC_FLAGS": "--framework=XLA --model-type transformer --distribution-strategy=llm-training -O1 "
        "--internal-hlo2tensorizer-options='--verify-hlo --num-concat-graphs=8'"
    }

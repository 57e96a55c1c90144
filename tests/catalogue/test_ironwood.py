"""The published Ironwood configs: what they launch, how they are found, and whose names win."""

import hashlib
import json
from pathlib import Path

import pytest

from benchmarks.catalogue import built_in_models
from benchmarks.planning.plan import make_plan
from benchmarks.planning.request import Request
from benchmarks.spec.layers import Layer
from runner.hardware.accelerators import find_accelerator
from xla_flags import BUNDLES

FOLDER = "https://github.com/AI-Hypercomputer/tpu-recipes/blob/c8cfe2f/training/ironwood/"
MODELS = {model.source.removeprefix(FOLDER): model for model in built_in_models().values() if model.source}
LINES = (Path(__file__).parent / "ironwood_digests.txt").read_text().splitlines()
SCRIPTS = {line.split()[-1]: line.split()[:-1] for line in LINES if not line.startswith("#")}
LLAMA = "llama3_1_70b_8192_bf16_tpu7x_4x4x4"


def digest(value):
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:10]


def variant_of(**recipe):
    [variant] = make_plan(Request([Layer(recipe, "test")])).variants
    return variant


def test_each_script_has_one_model():
    assert len(SCRIPTS) == 23
    assert MODELS.keys() == SCRIPTS.keys()


@pytest.mark.parametrize("script", SCRIPTS)
def test_a_model_alone_gives_its_scripts_params_flags_and_slice(script):
    model = MODELS[script]
    variant = variant_of(model=model.name)
    params = {**variant.settings.params, "steps": variant.settings.steps}
    flags = sorted(variant.flags.env("trainer")["LIBTPU_INIT_ARGS"].split())
    params_digest, flags_digest, accelerator = SCRIPTS[script]
    assert (digest(params), digest(flags)) == (params_digest, flags_digest)
    assert variant.accelerator == find_accelerator(accelerator)
    assert not (variant.flags.warnings or variant.cautions)
    assert model.versions.keys() == {"maxtext", "jax", "libtpu"}


def test_every_ironwood_bundle_is_in_use():
    used = {edit.what for model in MODELS.values() for edit in model.edits}
    assert {name for name in BUNDLES if name.startswith("ironwood_")} <= used


def test_the_recipes_slice_and_steps_win():
    variant = variant_of(model=LLAMA, accelerator="tpu7x-4x4x8", steps=12)
    assert (variant.chips, variant.settings.steps) == (128, 12)


def test_a_model_that_extends_one_keeps_all_but_its_source(cli):
    recipe = cli.recipe(models={"mine": {"extends": LLAMA, "versions": {"libtpu": "0.0.46"}}})
    mine = cli.json("models", "mine", "--file", recipe)
    assert (mine["accelerator"], mine["steps"], mine["source"]) == ("tpu7x-4x4x4", 30, None)
    assert (mine["versions"]["libtpu"], mine["versions"]["jax"]) == ("0.0.46", "0.8.2.dev20251215")


def test_a_model_of_any_trainer_can_bring_its_slice_and_steps(cli):
    table = {"trainer": "builtin", "accelerator": "cpu-2x2", "steps": 7}
    variant = variant_of(model="mine", models={"mine": table})
    assert (variant.devices, variant.settings.steps) == (4, 7)
    misspelt = cli.recipe(models={"mine": table | {"accelerator": "tpu7x-4x4x"}})
    assert "mine: accelerator" in cli.refusal("models", "--file", misspelt)


@pytest.mark.parametrize("words", ["ironwood", "tpu7x", "--accelerator Ironwood", "--accelerator tpu7x-4x4x4"])
def test_they_are_found_by_each_name_of_their_chip(cli, words):
    assert {model["source"].removeprefix(FOLDER) for model in cli.json("models", *words.split())} == SCRIPTS.keys()


def test_a_users_model_or_bundle_keeps_a_name_that_the_catalogue_took_later():
    variant = variant_of(
        model=LLAMA,
        accelerator="v6e-256",
        models={LLAMA: {"extends": "llama2_7b_4096", "xla_flags": {"bundles": ["ironwood_base"]}}},
        bundles={"ironwood_base": ["--xla_tpu_mine=1"]},
    )
    flags = variant.flags.env("trainer")["LIBTPU_INIT_ARGS"]
    assert variant.settings.params["model_name"] == "llama2-7b"
    assert "--xla_tpu_mine=1" in flags
    assert "sparse_core" not in flags

"""`check --compile` through MaxText's own train_compile."""

import json
import sys
from pathlib import Path

import pytest

from tests.system.maxtext.environment import LIBTPU_VERSION
from xla_flags.compilers import find_libtpu

SLICEBENCH = Path(__file__).parents[3] / "slicebench.py"
TINY = {
    "base_emb_dim": 256,
    "base_mlp_dim": 512,
    "base_num_decoder_layers": 2,
    "vocab_size": 256,
    "base_num_query_heads": 2,
    "base_num_kv_heads": 2,
    "max_target_length": 128,
    "per_device_batch_size": 2,
    "attention": "dot_product",
    "dataset_type": "synthetic",
    "enable_checkpointing": False,
}


@pytest.fixture
def check(cli, maxtext_python, offline):
    def check(params, status=0):
        recipe = cli.recipe(trainer="maxtext", accelerator="v6e-4", params=TINY | params)
        libtpu = find_libtpu(LIBTPU_VERSION).library
        options = ("--compile", "--python", maxtext_python, "--libtpu", libtpu, "--json")
        return json.loads(offline(sys.executable, SLICEBENCH, "check", recipe, *options, status=status))["variants"][0]

    return check


def test_maxtext_reports_its_memory(check):
    assert 0.001 < check({})["compiled_memory_gib"] < 1


@pytest.mark.parametrize(
    ("batch", "params", "fits"),
    [
        (0.5, {}, True),
        (1.5, {}, False),
        (0.5, {"attention": "flash"}, False),
        (0.5, {"attention": "flash", "ici_tensor_parallelism": 2}, True),
        (1, {"attention": "flash", "ici_pipeline_parallelism": 2, "num_pipeline_microbatches": 4}, False),
        (2, {"attention": "flash", "ici_pipeline_parallelism": 2, "num_pipeline_microbatches": 4}, True),
    ],
    ids=str,
)
def test_a_batch_is_refused_just_where_maxtext_cannot_compile_it(check, batch, params, fits):
    variant = check({"per_device_batch_size": batch, **params}, status=0 if fits else 1)
    assert (variant["compiled_memory_gib"] is not None) == fits
    assert any("splits a batch" in finding["message"] for finding in variant["findings"]) != fits

"""One row in the table of chips is all that a new chip needs."""

import json
from dataclasses import replace

import pytest

import benchmarks
from benchmarks.cost_model import find_chip
from benchmarks.cost_model.efficiencies import CALIBRATED
from runner.hardware.accelerators import find_accelerator
from runner.hardware.chips import CHIPS, GB, Chip
from runner.hardware.hosts import gpu_hosts
from runner.hardware.tpus import PLANES, TpuFamily
from xla_flags.compilers import Result

FIGURES = {
    "bf16_tflops": 2500,
    "fp8_tflops": 5000,
    "int8_tops": None,
    "hbm_bytes": 288 * GB,
    "hbm_gb_per_s": 8000,
    "interconnect_gb_per_s": 1800,
    "scale_out_gbit_per_s": 800,
}
GPU = Chip(
    name="gb300",
    aliases=("blackwell-ultra",),
    platform="gpu",
    efficiency_family="blackwell",
    chips_per_host=8,
    hosts=gpu_hosts("gb300", gke_accelerator="nvidia-gb300"),
    **FIGURES,
)
TPU = Chip(
    name="tpu-v9e",
    platform="tpu",
    efficiency_family="tpu-v6",
    chips_per_host=4,
    torus_dims=2,
    ici_link_gb_per_s=200,
    tpu=TpuFamily(
        name="v9e",
        gke_accelerator="tpu-v9e-slice",
        pathways_name="tpuv9e",
        counted_per_chip=1,
        small_shapes=PLANES,
        libtpu_name="v9lite",
        smallest_topology="2x4",
    ),
    **FIGURES,
)


@pytest.fixture
def add_chip(monkeypatch):
    yield lambda chip: monkeypatch.setitem(CHIPS, chip.name, chip)
    find_accelerator.cache_clear()


@pytest.mark.parametrize(
    ("chip", "accelerator", "label", "hosts"),
    [(GPU, "gb300-8", "nvidia-gb300", 1), (TPU, "v9e-16", "tpu-v9e-slice", 4)],
)
def test_a_new_row_gives_a_dry_run_and_an_estimate(cli, add_chip, chip, accelerator, label, hosts):
    add_chip(chip)
    [jobset] = benchmarks.dry_run(benchmarks.Recipe(name="new", image="a/b:1", accelerator=accelerator))
    job = jobset["spec"]["replicatedJobs"][0]["template"]["spec"]
    assert job["parallelism"] == hosts
    assert label in job["template"]["spec"]["nodeSelector"].values()

    [variant] = cli.json("estimate", cli.recipe(accelerator=accelerator))["variants"]
    assert variant["chip"] == chip.name
    # Until the next calibration it has the widest band of any chip.
    widest = max(json.loads(CALIBRATED.read_text())["error_bands"].values())
    assert variant["step_time_range_s"][1] == pytest.approx(variant["step_time_s"] * (1 + widest))


def test_a_new_rows_alias_finds_it(add_chip):
    add_chip(GPU)
    assert find_chip("Blackwell Ultra") is GPU


def test_a_family_with_no_calibration_is_named(cli, add_chip):
    add_chip(replace(GPU, efficiency_family="rubin"))
    done = cli("estimate", cli.recipe(accelerator="gb300-8"), status=2)
    assert "gb300 is of the family rubin, which has no calibration" in done.stderr


@pytest.mark.parametrize(
    ("accelerator", "topology"),
    [
        ("v4-16", "v4:2x2x1"),
        ("v5e-16", "v5e:2x2"),
        ("v5p-16", "v5p:2x2x1"),
        ("v6e-16", "v6e:2x2"),
        ("tpu7x-16", "tpu7x:2x2x1"),
        ("v9e-16", "v9lite:2x4"),
    ],
)
def test_flags_are_compiled_for_the_rows_smallest_topology(cli, add_chip, monkeypatch, accelerator, topology):
    asked = []

    def check_tpu(*_, topology, libtpu):
        asked.append(topology)
        return Result("libtpu", "compiled")

    monkeypatch.setattr("benchmarks.checks.compiler.check_tpu", check_tpu)
    add_chip(TPU)
    cli("check", cli.recipe(accelerator=accelerator))
    assert asked == [topology]

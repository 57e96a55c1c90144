"""This table holds every fact about a chip, in one row for each. To add a chip, add a row.

Sources: Google's TPU documentation, jax-ml/scaling-book (0819a7d), stas00/ml-engineering (744d01e) and the AWS Neuron
SDK's architecture pages (81ce03a). A TPU's matrix unit is from JAX 0.10.2 (pallas/mosaic/tpu_info.py). Rates are dense,
per chip. None means that no figure is published.
"""

from dataclasses import dataclass, field
from typing import Literal

from runner.hardware.hosts import Host, gb200_host, gpu_hosts, trainium_host
from runner.hardware.tpus import PARTS_OF_A_CUBE, PLANES, UP_TO_96_CUBES, UP_TO_ONE_HOST, TpuFamily

Platform = Literal["tpu", "gpu", "neuron", "cpu"]

GB = 10**9
GIB = 2**30


@dataclass(frozen=True, kw_only=True)
class Chip:
    name: str
    aliases: tuple[str, ...] = ()
    """An estimate takes these names for the chip too."""
    platform: Platform
    efficiency_family: str
    """Chips of one family share their efficiencies, which are in benchmarks/cost_model/calibrated.json. If the
    family is not there, the chip can be run, but its step time is not estimated."""
    bf16_tflops: float
    fp8_tflops: float | None
    int8_tops: float | None
    hbm_bytes: int
    hbm_gb_per_s: float
    interconnect_gb_per_s: float
    """This is the rate of ICI, NVLink or NeuronLink over all links in both directions. AWS states no direction."""
    scale_out_gbit_per_s: float | None
    """This is the rate between slices for a TPU, and between hosts for any other chip."""
    chips_per_host: int
    links_span_hosts: bool = False
    """NVLink or NeuronLink can also join its hosts, if a job is set up for that."""
    devices_per_chip: int = 1
    matrix_unit: int | None = None
    """The side of the square array that multiplies matrices. A GPU has many small units instead."""
    torus_dims: int | None = None
    ici_link_gb_per_s: float | None = None
    """This is the rate of one link in one direction."""
    tpu: TpuFamily | None = field(default=None, compare=False, repr=False)
    """A TPU has this, and no `hosts`."""
    hosts: tuple[Host, ...] = field(default=(), compare=False, repr=False)
    """A recipe asks for any other chip by the name of one of these."""


_ROWS = (
    Chip(
        name="tpu-v4",
        platform="tpu",
        efficiency_family="tpu-v4-v5",
        bf16_tflops=275,
        fp8_tflops=None,
        int8_tops=275,
        hbm_bytes=32 * GIB,
        hbm_gb_per_s=1200,
        interconnect_gb_per_s=540,
        scale_out_gbit_per_s=None,
        chips_per_host=4,
        matrix_unit=128,
        torus_dims=3,
        ici_link_gb_per_s=45,
        tpu=TpuFamily(
            name="v4",
            gke_accelerator="tpu-v4-podslice",
            pathways_name="tpuv4",
            counted_per_chip=2,
            small_shapes=PARTS_OF_A_CUBE,
            most_cubes=64,
            compact_cubes={4, 8, 12, 16, 32},
            any_axis_order=True,
            libtpu_name="v4",
            smallest_topology="2x2x1",
            libtpu_chip_config="megacore",
        ),
    ),
    Chip(
        name="tpu-v5e",
        aliases=("v5litepod",),
        platform="tpu",
        efficiency_family="tpu-v4-v5",
        bf16_tflops=197,
        fp8_tflops=None,
        int8_tops=394,
        hbm_bytes=16 * GIB,
        hbm_gb_per_s=820,
        interconnect_gb_per_s=400,
        scale_out_gbit_per_s=None,
        chips_per_host=4,
        matrix_unit=128,
        torus_dims=2,
        ici_link_gb_per_s=45,
        tpu=TpuFamily(
            name="v5litepod",
            aliases=("v5e",),
            gke_accelerator="tpu-v5-lite-podslice",
            pathways_name="tpuv5e",
            counted_per_chip=1,
            small_shapes=(*UP_TO_ONE_HOST, *PLANES),
            eight_chip_pathways_name="tpuv5e1t",
            libtpu_name="v5e",
            smallest_topology="2x2",
        ),
    ),
    Chip(
        name="tpu-v5p",
        platform="tpu",
        efficiency_family="tpu-v4-v5",
        bf16_tflops=459,
        fp8_tflops=459,
        int8_tops=918,
        hbm_bytes=95 * GIB,
        hbm_gb_per_s=2765,
        interconnect_gb_per_s=1200,
        scale_out_gbit_per_s=50,
        chips_per_host=4,
        matrix_unit=128,
        torus_dims=3,
        ici_link_gb_per_s=90,
        tpu=TpuFamily(
            name="v5p",
            gke_accelerator="tpu-v5p-slice",
            pathways_name="tpuv5",
            counted_per_chip=2,
            small_shapes=PARTS_OF_A_CUBE,
            most_cubes=140,
            compact_cubes=UP_TO_96_CUBES | {108, 140},
            libtpu_name="v5p",
            smallest_topology="2x2x1",
            libtpu_chip_config="megacore",
            refuses_fused_all_gather=True,
        ),
    ),
    Chip(
        name="tpu-v6e",
        aliases=("trillium",),
        platform="tpu",
        efficiency_family="tpu-v6",
        bf16_tflops=918,
        fp8_tflops=918,
        int8_tops=1836,
        hbm_bytes=32 * GIB,
        hbm_gb_per_s=1638,
        interconnect_gb_per_s=800,
        scale_out_gbit_per_s=100,
        chips_per_host=4,
        matrix_unit=256,
        torus_dims=2,
        ici_link_gb_per_s=90,
        tpu=TpuFamily(
            name="v6e",
            gke_accelerator="tpu-v6e-slice",
            pathways_name="tpuv6e",
            counted_per_chip=1,
            small_shapes=(*UP_TO_ONE_HOST, *PLANES),
            eight_chip_pathways_name="tpuv6e1t",
            libtpu_name="v6e",
            smallest_topology="2x2",
            refuses_fused_all_gather=True,
        ),
    ),
    Chip(
        name="tpu-7x",
        aliases=("v7x", "ironwood"),
        platform="tpu",
        efficiency_family="tpu-7x",
        bf16_tflops=2307,
        fp8_tflops=4614,
        int8_tops=None,
        hbm_bytes=192 * GIB,
        hbm_gb_per_s=7380,
        interconnect_gb_per_s=1200,
        scale_out_gbit_per_s=100,
        chips_per_host=4,
        devices_per_chip=2,
        matrix_unit=256,
        torus_dims=3,
        ici_link_gb_per_s=100,
        tpu=TpuFamily(
            name="tpu7x",
            aliases=("v7x",),
            gke_accelerator="tpu7x",
            pathways_name="tpu7x",
            counted_per_chip=2,
            small_shapes=((1, 1, 1), *PARTS_OF_A_CUBE),
            most_cubes=144,
            compact_cubes=UP_TO_96_CUBES | {108, 128, 140, 144},
            needs_placement_policy=True,
            libtpu_name="tpu7x",
            smallest_topology="2x2x1",
        ),
    ),
    # These are from public quotations of NVIDIA's datasheet, whose rates are with sparsity and so twice as high.
    # An L4 has PCIe 4.0 x16 in place of NVLink.
    Chip(
        name="l4",
        aliases=("l4-24",),
        platform="gpu",
        efficiency_family="ada",
        bf16_tflops=121,
        fp8_tflops=242.5,
        int8_tops=242.5,
        hbm_bytes=24 * GB,
        hbm_gb_per_s=300,
        interconnect_gb_per_s=64,
        scale_out_gbit_per_s=None,
        chips_per_host=8,
        hosts=gpu_hosts("l4", gke_accelerator="nvidia-l4"),
    ),
    Chip(
        name="a100-40",
        platform="gpu",
        efficiency_family="ampere",
        bf16_tflops=312,
        fp8_tflops=None,
        int8_tops=624,
        hbm_bytes=40 * GB,
        hbm_gb_per_s=1555,
        interconnect_gb_per_s=600,
        scale_out_gbit_per_s=200,
        chips_per_host=8,
        hosts=gpu_hosts("a100-40gb", gke_accelerator="nvidia-tesla-a100"),
    ),
    Chip(
        name="a100-80",
        platform="gpu",
        efficiency_family="ampere",
        bf16_tflops=312,
        fp8_tflops=None,
        int8_tops=624,
        hbm_bytes=80 * GB,
        hbm_gb_per_s=2039,
        interconnect_gb_per_s=600,
        scale_out_gbit_per_s=200,
        chips_per_host=8,
        hosts=gpu_hosts("a100-80gb", gke_accelerator="nvidia-a100-80gb"),
    ),
    Chip(
        name="h100",
        aliases=("h100-80",),
        platform="gpu",
        efficiency_family="hopper",
        bf16_tflops=989,
        fp8_tflops=1979,
        int8_tops=1979,
        hbm_bytes=80 * GB,
        hbm_gb_per_s=3350,
        interconnect_gb_per_s=900,
        scale_out_gbit_per_s=400,
        chips_per_host=8,
        hosts=(
            *gpu_hosts("h100-80gb", gke_accelerator="nvidia-h100-80gb"),
            *gpu_hosts("h100-mega-80gb", gke_accelerator="nvidia-h100-mega-80gb"),
        ),
    ),
    Chip(
        name="h200",
        aliases=("h200-141",),
        platform="gpu",
        efficiency_family="hopper",
        bf16_tflops=989,
        fp8_tflops=1979,
        int8_tops=1979,
        hbm_bytes=141 * GB,
        hbm_gb_per_s=4800,
        interconnect_gb_per_s=900,
        scale_out_gbit_per_s=400,
        chips_per_host=8,
        hosts=gpu_hosts("h200-141gb", gke_accelerator="nvidia-h200-141gb"),
    ),
    Chip(
        name="b200",
        aliases=("b200-180",),
        platform="gpu",
        efficiency_family="blackwell",
        bf16_tflops=2250,
        fp8_tflops=4500,
        int8_tops=4500,
        hbm_bytes=180 * GB,
        hbm_gb_per_s=8000,
        interconnect_gb_per_s=1800,
        scale_out_gbit_per_s=400,
        chips_per_host=8,
        hosts=gpu_hosts("b200", gke_accelerator="nvidia-b200"),
    ),
    # A chip is one of the two GPUs of a GB200 module, as it is to GKE and to JAX.
    Chip(
        name="gb200",
        aliases=("gb200-186",),
        platform="gpu",
        efficiency_family="blackwell",
        bf16_tflops=2500,
        fp8_tflops=5000,
        int8_tops=5000,
        hbm_bytes=186 * GB,
        hbm_gb_per_s=8000,
        interconnect_gb_per_s=1800,
        scale_out_gbit_per_s=400,
        chips_per_host=4,
        links_span_hosts=True,
        hosts=(gb200_host("gb200-4"), gb200_host("gb200-4-nolssd")),
    ),
    Chip(
        name="trainium1",
        aliases=("trn1",),
        platform="neuron",
        efficiency_family="trainium",
        bf16_tflops=190,
        fp8_tflops=190,
        int8_tops=380,
        hbm_bytes=32 * GIB,
        hbm_gb_per_s=880,
        interconnect_gb_per_s=384,
        scale_out_gbit_per_s=50,
        chips_per_host=16,
        devices_per_chip=2,
        matrix_unit=128,
        torus_dims=2,
        hosts=(
            trainium_host("trn1.32xlarge", chips=16, efa_devices=8),
            trainium_host("trn1n.32xlarge", chips=16, efa_devices=16),
            trainium_host("trn1.2xlarge", chips=1, efa_devices=0),
        ),
    ),
    Chip(
        name="trainium2",
        aliases=("trn2",),
        platform="neuron",
        efficiency_family="trainium",
        bf16_tflops=667,
        fp8_tflops=1299,
        int8_tops=None,
        hbm_bytes=96 * GIB,
        hbm_gb_per_s=2900,
        # AWS's page on the chip says 1,280. That includes 256 between the hosts of an UltraServer.
        interconnect_gb_per_s=1024,
        scale_out_gbit_per_s=200,
        chips_per_host=16,
        devices_per_chip=4,
        matrix_unit=128,
        torus_dims=2,
        hosts=(
            trainium_host("trn2.48xlarge", chips=16, efa_devices=16),
            trainium_host("trn2n.48xlarge", chips=16, efa_devices=16),
            trainium_host("trn2u.48xlarge", chips=16, efa_devices=16, links_span_hosts=True),
            trainium_host("trn2.3xlarge", chips=1, efa_devices=0),
        ),
    ),
    Chip(
        name="trainium3",
        aliases=("trn3",),
        platform="neuron",
        # Its chips are joined by a switch and not in a torus, so the earlier chips' constants do not carry over.
        efficiency_family="trainium3",
        bf16_tflops=671,
        fp8_tflops=2517,
        int8_tops=None,
        hbm_bytes=144 * GIB,
        hbm_gb_per_s=4900,
        # This is the 2,048 GiB/s of AWS's page on the UltraServers. Its page on the chip says 2,560 GB/s.
        interconnect_gb_per_s=2199,
        scale_out_gbit_per_s=200,
        chips_per_host=16,
        links_span_hosts=True,
        devices_per_chip=4,
        # aws/eks-charts offers this type's EFA through resource claims, and not through the device plug-in.
        hosts=(trainium_host("trn3.48xlarge", chips=16, efa_devices=0),),
    ),
)
CHIPS = {chip.name: chip for chip in _ROWS}

TPUS_WITHOUT_FIGURES = (
    TpuFamily(
        name="tpu7",
        gke_accelerator="tpu7",
        pathways_name="tpu7",
        counted_per_chip=2,
        small_shapes=((1, 1, 1), *PARTS_OF_A_CUBE),
        most_cubes=4,
        compact_cubes=UP_TO_96_CUBES | {108, 128, 140, 144},
        needs_placement_policy=True,
        libtpu_name="tpu7",
        smallest_topology="2x2x1",
    ),
)
"""Workloads can run on these. No figures are published for them, so nothing is estimated or compiled for them."""

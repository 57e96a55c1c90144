"""This table holds every fact about a Trainium chip, in one row for each. chips.py names the sources."""

from runner.hardware.chip import GIB, Chip
from runner.hardware.hosts import trainium_host

TRAINIUM_CHIPS = (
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

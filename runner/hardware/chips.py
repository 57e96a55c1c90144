"""All the chips that we know. To add one, add a row to tpu_chips.py, gpu_chips.py or trainium_chips.py.

Sources: Google's TPU documentation, jax-ml/scaling-book (0819a7d), stas00/ml-engineering (744d01e) and the AWS Neuron
SDK's architecture pages (81ce03a). A TPU's matrix unit is from JAX 0.10.2 (pallas/mosaic/tpu_info.py).
"""

from runner.hardware.chip import GB, GIB, Chip, Platform
from runner.hardware.gpu_chips import GPU_CHIPS
from runner.hardware.tpu_chips import TPU_CHIPS, TPUS_WITHOUT_FIGURES
from runner.hardware.trainium_chips import TRAINIUM_CHIPS

__all__ = ["CHIPS", "GB", "GIB", "TPUS_WITHOUT_FIGURES", "Chip", "Platform"]

CHIPS = {chip.name: chip for chip in (*TPU_CHIPS, *GPU_CHIPS, *TRAINIUM_CHIPS)}

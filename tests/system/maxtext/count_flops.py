"""Run by MaxText's Python: the FLOPs a token that it counts for each model in the JSON on standard input."""

import json
import sys
from pathlib import Path

import maxtext
from maxtext.configs import pyconfig
from maxtext.utils.maxtext_utils import calculate_tflops_training_per_device

CONFIGS = Path(maxtext.__file__).with_name("configs")


def flops_per_token(name, length):
    params = [f"model_name={name}", f"max_target_length={length}", "per_device_batch_size=1", "scan_layers=false"]
    quiet = ["skip_jax_distributed_system=true", "log_config=false", "enable_checkpointing=false"]
    # The public `initialize` would exit on an error, and write to /dev/termination-log.
    config = pyconfig.HyperParameters(
        pyconfig._initialize_pydantic(["train.py", str(CONFIGS / "base.yml"), *params, *quiet])
    )
    return calculate_tflops_training_per_device(config, log=False)[0] * 1e12 / length


asked = json.load(sys.stdin)
answer = {
    "files": sorted(file.stem for file in (CONFIGS / "models").glob("*.yml")),
    "flops": {name: flops_per_token(name, asked["length"]) for name in asked["models"]},
}
Path(sys.argv[1]).write_text(json.dumps(answer))

"""Start JAX in one of slicebench's own programs. Like them, this file imports nothing but JAX."""

import contextlib
import os
from importlib import import_module, metadata

import jax


def start_jax() -> None:
    """Join the other processes, and log the versions as MaxText does. Exit if JAX does not find the chips."""
    _join_other_processes()
    wanted = os.environ.get("SLICEBENCH_PLATFORM", "cpu")
    if jax.default_backend() == "cpu" and wanted != "cpu":  # JAX falls back to the CPU with a warning at most.
        print(f"JAX finds no {wanted} here, and would time the CPU. Check JAX's plugin and the driver.")
        raise SystemExit(1)
    for package in ("jax", "jaxlib", "libtpu"):
        with contextlib.suppress(metadata.PackageNotFoundError):
            print(f"System Information: {package} Version: {metadata.version(package)}")


def _join_other_processes() -> None:
    if os.environ.get("JAX_PLATFORMS") == "proxy":
        import_module("pathwaysutils").initialize()
    elif "JAX_PROCESS_COUNT" not in os.environ:
        if "TPU_WORKER_ID" in os.environ:
            jax.distributed.initialize()
    elif int(os.environ["JAX_PROCESS_COUNT"]) > 1:
        address = os.environ["JAX_COORDINATOR_ADDRESS"]
        jax.distributed.initialize(
            address,
            int(os.environ["JAX_PROCESS_COUNT"]),
            int(os.environ["JAX_PROCESS_ID"]),
            cluster_detection_method="deactivate",
            coordinator_bind_address=address if address.startswith("127.") else None,
        )

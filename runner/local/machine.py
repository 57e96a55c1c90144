"""Check that this machine has what a workload asks for."""

import os
import re
import shutil
from pathlib import Path

from runner.errors import WorkloadError
from runner.workload import FromSecret, Workload

_ROOT = Path("/")
_GOOGLE_PCI_VENDOR = "0x1ae0"
_ELSEWHERE = "Name a cluster with --context, see the JobSets with --dry-run, or choose an accelerator such as cpu-2x2."


def check_machine(workload: Workload, working_dir: str) -> None:
    """Raise WorkloadError if this machine lacks the workload's chips, its program or its secrets."""
    accelerator = workload.accelerator
    if workload.containers_per_host > 1:
        raise WorkloadError(f"Only a cluster gives each of a host's two trainers its own chips. {_ELSEWHERE}")
    if accelerator.platform != "cpu":
        found = _chips(accelerator.platform)
        if found < workload.chips or workload.processes > 1:
            raise WorkloadError(
                f"This machine lacks the accelerator: {workload.slices} x {accelerator.name} is {workload.chips} "
                f"chips on {accelerator.hosts * workload.slices} host(s), and it has {found}. {_ELSEWHERE}"
            )
        if workload.on_pathways:
            raise WorkloadError(f"Pathways' servers run only on a cluster. {_ELSEWHERE}")
        _check_gpu_model(workload)

    trainer = workload.program("trainer")
    if not trainer.argv:
        raise WorkloadError(f"A headless workload has nothing to run on this machine. {_ELSEWHERE}")
    if not Path(working_dir).is_dir():
        raise WorkloadError(f"The run was started in {working_dir}, and its trials run there. Make that folder again.")
    program = trainer.executable or trainer.argv[0]
    if not _has_program(program, workload, working_dir):
        raise WorkloadError(f"There is no program {program!r} on this machine. Check `command` or `python`.")
    for name, value in trainer.env.items():
        if isinstance(value, FromSecret) and name not in os.environ:
            raise WorkloadError(f"On a cluster, {name} comes from the Secret {value.secret}. Here, export {name}.")


def visible_chips(workload: Workload) -> dict[str, str]:
    """Hide the GPUs that were not asked for, or figures per chip would be wrong."""
    if workload.accelerator.platform != "gpu":
        return {}
    return {"CUDA_VISIBLE_DEVICES": ",".join(_gpus()[: workload.chips])}


def _has_program(program: str, workload: Workload, working_dir: str) -> bool:
    trainer = workload.program("trainer")
    if "/" not in program:
        path = trainer.env.get("PATH")
        return bool(shutil.which(program, path=path if isinstance(path, str) else None))
    if workload.source and not program.startswith("/"):
        return True  # It is in the source, which is not unpacked yet.
    return bool(shutil.which(Path(working_dir, program)))


def _chips(platform: str) -> int:
    if platform == "gpu":
        return len(_gpus())
    if platform == "neuron":
        return len(list(_ROOT.glob("dev/neuron[0-9]*")))
    # Older TPUs are /dev/accel*. Newer ones are Google's PCI devices that are bound to VFIO.
    older = list(_ROOT.glob("dev/accel[0-9]*"))
    if older:
        return len(older)
    vendors = [file.read_text().strip() for file in _ROOT.glob("sys/bus/pci/drivers/vfio-pci/*/vendor")]
    return vendors.count(_GOOGLE_PCI_VENDOR)


def _gpus() -> list[str]:
    present = [str(index) for index, _ in enumerate(_ROOT.glob("dev/nvidia[0-9]*"))]
    chosen = os.environ.get("CUDA_VISIBLE_DEVICES")
    if chosen is None or not present:
        return present
    return [gpu for gpu in chosen.split(",") if gpu not in ("", "-1")]


def _check_gpu_model(workload: Workload) -> None:
    """MFU is worked out from the named chip's peak, so another model must not pass for it."""
    chip = workload.accelerator.chip
    if not chip or chip.platform != "gpu":
        return
    wanted = chip.name.partition("-")[0]
    # The name must stand alone, since a GB200 is no B200, and an L40S is no L4.
    pattern = re.compile(rf"\b{wanted}(?!\d)")
    files = _ROOT.glob("proc/driver/nvidia/gpus/*/information")
    models = [file.read_text().partition("\n")[0] for file in files]
    gpus = [model.lower().replace("gh200", "h200") for model in models]  # A GH200 has the peak of an H200.
    if gpus and not any(pattern.search(gpu) for gpu in gpus):
        found = models[0].partition(":")[2].strip()
        raise WorkloadError(f"This machine has {found}, not {workload.accelerator.name}. Set `accelerator` to match.")

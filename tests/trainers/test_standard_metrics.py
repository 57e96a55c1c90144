"""The lines of the built-in metrics, on logs shaped like those of the real libraries."""

import re

import pytest

from benchmarks.trainers.standard_metrics import METRIC_LINES

PREFIX = "I0301 12:00:01.250000 140001 some_file.py:171] "
LOGS = {
    "maxtext": (
        """Total estimated memory size: 27.5 GB, estimated output size: 9.0 GB, estimated temp size: 18.5 GB
        Memstats: After params initialized:
        \tUsing (GB) 9.25 / 31.25 (29.600000%) on TPU_0(process=0,(0,0,0,0))
        RAMstats: After saving:
        \tUsing (GB) 210.5 / 708.0 (29.731638%) -->  Available:490.1""",
        {"peak_memory": [9.25, 27.5]},
    ),
    "a tiny model, whose size is rounded to nothing": (
        """Total estimated memory size: 0.0 GB, estimated output size: 0.0 GB, estimated temp size: 0.0 GB
        \tUsing (GB) 0.0 / 31.25 (0.000000%) on TPU_0(process=0,(0,0,0,0))""",
        {},
    ),
    "older maxtext": (
        "Total memory size: 14.2 GB, Output size: 3.0 GB, Temp size: 11.2 GB, Argument size: 3.0 GB",
        {"peak_memory": [14.2]},
    ),
    "orbax 0.12, in the background": (
        """[process=0] [sync] Finished blocking load in 0.10 seconds. Continuing load @ gs://b/checkpoints/50.
        [process=0] [sync] Finished load in 12.50 seconds @ gs://b/checkpoints/50
        [process=0] [async] Finished blocking save in 2.00 seconds. Continuing save @ gs://b/checkpoints/100.
        [process=0][thread=async_save] Finished saving checkpoint (finalized tmp dir) to `gs://b/checkpoints/100`.
        [process=0] [async] Finished save (blocking + background) in 41.25 seconds @ gs://b/checkpoints/100""",
        {"checkpoint_save": [41.25], "checkpoint_restore": [12.5]},
    ),
    "orbax 0.12, blocking": (
        """[process=0] [sync] Finished blocking save in 30.00 seconds. Continuing save @ /ckpt/100.
        [process=0] [sync] Finished save in 31.00 seconds @ /ckpt/100
        [process=0][thread=MainThread][step=100] Finished synchronous save.
        [process=0] [async] Finished load (blocking + background) in 7.00 seconds @ /ckpt/100""",
        {"checkpoint_save": [31], "checkpoint_restore": [7]},
    ),
    "orbax 0.11.28": (
        """Finished restoring checkpoint in 6.75 seconds from /ckpt/50.
        Finished blocking save. Time taken: 1.500000s. Continuing background save to /ckpt/100.
        Finished async_save (blocking + background). Time taken: 20.125000s. directory=/ckpt/100
        Finished synchronous save in 22.00 seconds to /ckpt/150""",
        {"checkpoint_save": [20.125, 22], "checkpoint_restore": [6.75]},
    ),
    "orbax 0.11.13": (
        """Finished blocking save in 1.50 seconds. Continuing to save asynchronously to /ckpt/100.
        Finished asynchronous save (blocking + background) in 19.00 seconds to /ckpt/100""",
        {"checkpoint_save": [19]},
    ),
    "axlearn": (
        """deserialize took 8.5000 seconds.
        Temp memory: 20.0GB
        Total HBM memory: 24.5GB
        Total HBM memory: 512.0MB
        D2H during save took 1.250000s. Starting async commit.
        Serialization of gs://b/checkpoints/step_00000100 completed in 33.0625 seconds.""",
        {"peak_memory": [24.5, 0.5], "checkpoint_save": [33.0625], "checkpoint_restore": [8.5]},
    ),
}


@pytest.mark.parametrize(("log", "expected"), LOGS.values(), ids=LOGS)
def test_each_event_is_read_once_and_in_its_unit(log, expected):
    text = "\n".join(PREFIX + line for line in log.splitlines())
    found = {}
    for line in METRIC_LINES:
        for match in re.finditer(line.pattern, text):
            found.setdefault(line.metric, []).append(float(match["value"]) * line.scale)
    assert found == expected

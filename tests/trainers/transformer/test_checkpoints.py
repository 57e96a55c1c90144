"""The builtin trainer's checkpoints, with real JAX."""

from pathlib import Path

import jax
import numpy as np

from benchmarks.store.runs import Store
from benchmarks.trainers.transformer import checkpoints
from benchmarks.trainers.transformer.config import Config

TINY = {"layers": 1, "width": 16, "heads": 2, "seq_len": 8, "vocab_size": 32}


def test_two_processes_go_on_from_their_checkpoints_with_the_same_losses(cli):
    """A restore that dropped the optimizer's state or a shard would depart from the unbroken run."""
    steps = 120
    disruptions = {"none": [], "sigterm": [{"method": "sigterm", "at_step": 10}]}
    recipe = cli.recipe(
        accelerator="cpu-2x1",
        params=TINY,
        steps=steps,
        checkpoints={"period": 40, "kept": 2},
        matrix={"disruptions": disruptions},
    )
    result = cli.json("soak", recipe, "--run-id", "both")
    unbroken, restored = (variant["trials"][0] for variant in result["variants"])
    assert (unbroken["restarts"], restored["restarts"], restored["repeated_steps"]) == (0, 1, 0)
    assert restored["cause"]["exit_code"] == 143
    assert restored["disruptions"][0]["resumed_from"] > 10
    assert unbroken["metrics"].keys() == {"peak_memory", "checkpoint_save"}
    assert restored["metrics"]["checkpoint_restore"] > 0
    # The two devices share 3,584 weights, each with two more numbers for the optimizer.
    assert 3584 * 3 * 4 / 2 < unbroken["metrics"]["peak_memory"] * 2**30 < 2**20

    run = Store().open("both")
    first, second = (
        [loss for chunk in run.trial(it).chunks() for part in chunk.steps for loss in part.loss]
        for it in run.trial_ids()
    )
    assert len(first) == steps
    assert first == second
    assert [len(list(it.iterdir())) for it in Path(Store().place, "output").glob("*/*/checkpoints")] == [2, 2]


def test_a_damaged_checkpoint_is_passed_over_and_does_not_crowd_out_good_ones(tmp_path):
    config, folder = Config(output_dir=str(tmp_path), checkpoints_kept=2), tmp_path / "checkpoints"

    def restored():
        state, step = checkpoints.restore(config, [np.zeros(3)])
        return step, state[0].tolist()

    assert restored() == (0, [0, 0, 0])
    for step in (10, 20, 30):
        checkpoints.save(config, [jax.numpy.full(3, step)], step)
    newest = max(folder.iterdir())
    newest.write_bytes(newest.read_bytes()[:100])
    (folder / "draft").write_bytes(b"half of the next")
    assert restored() == (20, [20, 20, 20])
    checkpoints.save(config, [jax.numpy.full(3, 25)], 25)
    assert restored() == (25, [25, 25, 25])
    assert sorted(int(it.stem) for it in folder.iterdir()) == [20, 25, 30]

"""Save and restore checkpoints, as one file each.

Only the first process touches them, so the others need no shared folder. It logs their times as Orbax does.
"""

import os
import time
import zipfile
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils

from .config import Config
from .model import State


def save(config: Config, state: State, next_step: int) -> None:
    """Save a checkpoint. It appears whole or not at all, and old ones are deleted only after that."""
    start = time.perf_counter()
    arrays = multihost_utils.process_allgather(jax.tree.leaves(state), tiled=True)
    if jax.process_index() == 0:
        folder = _folder(config)
        folder.mkdir(parents=True, exist_ok=True)
        with (folder / "draft").open("wb") as file:
            np.savez(file, *arrays)
            file.flush()
            os.fsync(file.fileno())
        saved = (folder / "draft").replace(folder / f"{next_step:012}.npz")
        # A checkpoint of a later step is one that could not be read. It must not count among those that are kept.
        up_to_now = [path for path in _newest_first(config) if path <= saved]
        for old in up_to_now[config.checkpoints_kept :]:
            old.unlink()
        seconds = time.perf_counter() - start
        print(f"Finished save in {seconds:.6f} seconds: the checkpoint after step {next_step - 1}", flush=True)


def restore(config: Config, initial: Any) -> tuple[Any, int]:
    """Return the newest state that can be read, on the host, and the step to go on from; or else `initial` and 0."""
    start = time.perf_counter()
    arrays, structure = jax.tree.flatten(initial)
    next_step = 0
    paths = _newest_first(config) if jax.process_index() == 0 else []
    for path in paths:
        try:
            with np.load(path) as saved:
                loaded = [saved[f"arr_{index}"] for index in range(len(arrays))]
            next_step = int(path.stem)
            arrays = loaded
        except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
            print(f"passing over the damaged checkpoint {path.name}: {error}", flush=True)
        else:
            break
    if jax.process_count() > 1:
        arrays, next_step = multihost_utils.broadcast_one_to_all((arrays, np.int32(next_step)))
    if next_step:
        seconds = time.perf_counter() - start
        print(f"Finished load in {seconds:.6f} seconds: the checkpoint after step {next_step - 1}", flush=True)
    return jax.tree.unflatten(structure, arrays), int(next_step)


def _folder(config: Config) -> Path:
    return Path(config.output_dir, "checkpoints")


def _newest_first(config: Config) -> list[Path]:
    return sorted(_folder(config).glob("[0-9]*.npz"), reverse=True)

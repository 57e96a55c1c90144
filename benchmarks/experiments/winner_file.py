"""This module writes the winner of a tuning to a recipe file."""

import os
from pathlib import Path

from benchmarks.errors import InputError
from benchmarks.experiments.tuned_recipe import recipe_for, unreproduced
from benchmarks.listener import Listener
from benchmarks.spec.layers import site_layers
from benchmarks.spec.variant import Variant
from benchmarks.spec.yaml_text import recipe_text
from benchmarks.store.records import RunRecord


def write_winner(record: RunRecord, winner: Variant, name: str, listener: Listener, keep_existing: bool) -> None:
    """Write the winner as a recipe called `name`, to the file that the tuning was given."""
    assert record.experiment
    options = record.experiment.options
    path = Path(options["output"] or f"{record.id}-tuned.yaml")
    if not os.access(path.parent, os.W_OK):  # The run was resumed on another machine.
        path = Path(path.name)
    if keep_existing and path.exists():
        listener.say(f"{path} is left as it is. Remove it to have the winner's recipe written again.")
        return

    site = site_layers()
    recipe = recipe_for(winner, name, options["run_keys"], site)
    try:
        path.write_text(f"# The winner of run {record.id}.\n{recipe_text(recipe)}", encoding="utf-8")
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror}. Run the tuning again with --run-id {record.id} and another "
            "--output; that repeats no trial."
        ) from None
    listener.say(f"The winner's recipe is in {path}.")

    differences = unreproduced(recipe, winner, site)
    if differences:
        listener.warn(f"with the site's config file, it differs from the winner in {', '.join(differences)}.")

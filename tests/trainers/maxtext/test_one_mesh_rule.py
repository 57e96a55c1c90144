"""`estimate` and `run` judge a MaxText mesh and batch by one rule."""

import random
from collections import Counter
from math import prod

import pytest

from benchmarks.errors import InputError
from benchmarks.estimates.recipes import estimate_recipe
from benchmarks.listener import Listener
from benchmarks.planning.plan import make_plan
from benchmarks.planning.request import Request
from benchmarks.spec.layers import Layer
from benchmarks.trainers.registry import trainer_of

AXES = ["data", "fsdp", "fsdp_transpose", "tensor", "tensor_transpose", "context", "sequence", "pipeline"]


class Warnings(Listener):
    def __init__(self):
        self.messages = []

    def warn(self, message):
        self.messages.append(message)


def random_recipe(pick):
    params = {"per_device_batch_size": pick.choice([0, 0.25, 0.3, 0.5, 1, 1, 1.5, 2, 2, "4"])}
    for axis in pick.sample(AXES, pick.randint(0, 2)):
        params[f"ici_{axis}_parallelism"] = pick.choice([-1, 1, 2, 2, 2, 3, 4, "2"])
    if pick.random() < 0.3:
        params[f"dcn_{pick.choice(['data', 'fsdp', 'pipeline'])}_parallelism"] = pick.choice([-1, 1, 2])
    if pick.random() < 0.3:
        params |= pick.choice([{"num_slices": 1}, {"num_slices": 3}, {"attention": "dot_product"}])
    accelerator = pick.choice(["v6e-8", "v5p-32", "h100-80gb-8"])
    return {"trainer": "maxtext", "accelerator": accelerator, "slices": pick.choice([1, 2]), "params": params}


def judge_as_run(variant):
    """Return the reason for which a real run is refused, if there is one, and its warnings."""
    trainer = trainer_of(variant)
    try:
        warnings = list(trainer.warnings(variant))
    except InputError as error:
        return str(error).partition(f"{variant.settings.accelerator}. ")[2], []
    return next(iter(trainer.blockers(variant)), None), warnings


def test_estimate_and_run_accept_refuse_and_warn_alike():
    pick = random.Random(0)
    outcomes = Counter()
    for _ in range(300):
        recipe = random_recipe(pick)
        request = Request([Layer(recipe, "test")])
        [variant] = make_plan(request).variants
        reason, warnings = judge_as_run(variant)
        listener = Warnings()
        try:
            [estimated] = estimate_recipe(request, listener).variants
        except InputError as error:
            # Only the cost model's own limit may refuse a batch that MaxText runs, and the message must say so.
            assert (reason or "cannot share evenly is not modelled") in str(error), recipe
            outcomes["refused" if reason else "not modelled"] += 1
            continue
        assert reason is None, recipe
        assert listener.messages == warnings, recipe
        assert estimated.chips == prod(trainer_of(variant).mesh(variant).shape), recipe
        outcomes["warned" if warnings else "accepted"] += 1
    assert min(outcomes[outcome] for outcome in ("refused", "warned", "accepted")) >= 15, outcomes


@pytest.mark.parametrize("command", [["estimate"], ["run", "--dry-run"]])
def test_both_commands_refuse_a_second_inferred_axis(cli, command):
    recipe = cli.recipe(trainer="maxtext", accelerator="v6e-8", params={"ici_tensor_parallelism": -1})
    assert "only one axis can be -1. Try ici_fsdp_parallelism=1.\n" in cli.refusal(*command, recipe) + "\n"

"""A trainer that was given GPUs must fail without them, and not go on with the CPU."""

import pytest

from tests.support.manifests import trainer_env


@pytest.mark.parametrize("keys", [{"trainer": "maxtext"}, {"trainer": "builtin"}, {"command": ["train"]}])
def test_every_trainer_is_pinned_to_the_gpu(cli, keys):
    (jobset,) = cli.json("run", cli.recipe(accelerator="h100-80gb-8", **keys), "--dry-run")["items"]
    assert trainer_env(jobset)["JAX_PLATFORMS"] == "cuda,cpu"


def test_the_recipes_own_platforms_win(cli):
    recipe = cli.recipe(accelerator="b200-8", command=["train"], env={"JAX_PLATFORMS": "cuda"})
    (jobset,) = cli.json("run", recipe, "--dry-run")["items"]
    assert trainer_env(jobset)["JAX_PLATFORMS"] == "cuda"

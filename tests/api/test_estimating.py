import logging
from pathlib import Path

import pytest
from pydantic import ValidationError

import benchmarks
from benchmarks import estimate

SMALL = {"trainer": "maxtext", "accelerator": "v6e-8", "params": {"per_device_batch_size": 2}}


def test_it_gives_the_commands_figures(cli):
    result = estimate("mt_nlg_530b_ideal", tokens=1e12, price=2)
    assert [variant.chips for variant in result.variants] == [2240, 2800, 3360]
    assert result.model_dump(mode="json") == cli.json("estimate", "mt_nlg_530b_ideal", "--tokens=1e12", "--price=2")
    with pytest.raises(ValidationError, match="frozen"):
        result.variants[0].chips = 1


def test_it_takes_a_recipe_or_its_file(cli):
    from_file = estimate(Path(cli.recipe(**SMALL)))
    assert estimate(benchmarks.Recipe(name="recipe", **SMALL)) == from_file


def test_settings_change_the_recipe(cli):
    [variant] = estimate(cli.recipe(**SMALL), settings={"params.ici_tensor_parallelism": 2, "slices": 2}).variants
    assert (variant.layout.tensor, variant.chips) == (2, 16)


def test_it_logs_the_warning_that_the_command_prints(cli, caplog):
    recipe = cli.recipe(**{**SMALL, "params": {"ici_sequence_parallelism": 4}})
    estimate(recipe)
    [(logger, level, message)] = caplog.record_tuples
    assert (logger, level) == ("slicebench", logging.WARNING)
    assert "has no axis sequence" in message
    assert cli("estimate", recipe).stderr == f"{message}\n"


@pytest.mark.parametrize(("settings", "words"), [({}, "no peak rates"), ({"slicez": 2}, "Did you mean slices")])
def test_bad_input_is_an_input_error(cli, settings, words):
    with pytest.raises(benchmarks.InputError, match=words):
        estimate("builtin", settings=settings)

"""`compare_by` must name a metric, and mean the same in every variant."""

import pytest

BANDWIDTH = {"pattern": r"busbw=(?P<value>[\d.]+)", "unit": "GB/s", "better": "higher"}
BY_SIZE = {**BANDWIDTH, "pattern": r"(?P<label>\w+) busbw=(?P<value>[\d.]+)"}


@pytest.mark.parametrize("name", ["bandwidth", "by_size", "by_size/1GiB", "goodput", "peak_memory"])
def test_own_and_built_in_metrics_are_taken(cli, name):
    recipe = cli.fake_recipe(metrics={"bandwidth": BANDWIDTH, "by_size": BY_SIZE}, compare_by=name)
    assert len(cli.json("run", recipe, "--dry-run")["items"]) == 1


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("bandwith", "Did you mean bandwidth?"),
        ("chiptime", "Did you mean chip_time?"),
        ("speed", "Define it under `metrics`."),
        ("bandwidth/1GiB", "bandwidth has no labels"),
        ("goodput/x", "goodput has no labels"),
        ("by_size/", "label after by_size/ is missing"),
    ],
)
def test_a_name_that_is_no_metric_is_refused_at_its_line(cli, name, words):
    recipe = cli.fake_recipe(metrics={"bandwidth": BANDWIDTH, "by_size": BY_SIZE}, compare_by=name)
    said = cli.refusal("run", recipe, "--dry-run")
    assert words in said
    assert "recipe.yaml:" in said


@pytest.mark.parametrize(
    "matrix",
    [
        {"compare_by": ["bandwidth", "chip_time"]},
        {"metrics.bandwidth": {"giga": BANDWIDTH, "mega": {**BANDWIDTH, "unit": "MB/s"}}},
        {"metrics.bandwidth": {"up": BANDWIDTH, "down": {**BANDWIDTH, "better": "lower"}}},
    ],
)
def test_variants_cannot_be_compared_by_different_things(cli, matrix):
    recipe = cli.fake_recipe(metrics={"bandwidth": BANDWIDTH}, compare_by="bandwidth", matrix=matrix)
    assert "A run has one `compare_by`" in cli.refusal("run", recipe, "--dry-run")


def test_each_variant_may_have_a_pattern_of_its_own(cli):
    matrix = {"metrics.bandwidth": {"old": BANDWIDTH, "new": {**BANDWIDTH, "pattern": r"bw (?P<value>\S+)"}}}
    recipe = cli.fake_recipe(metrics={"bandwidth": BANDWIDTH}, compare_by="bandwidth", matrix=matrix)
    assert len(cli.json("run", recipe, "--dry-run")["items"]) == 2

import sys

import pytest

STEPS = 'for step in range(9): print(f"completed step: {step}, seconds: 1.0001")'


@pytest.mark.parametrize(
    ("line", "verdict", "kinds"),
    [
        ('os.environ["XLA_FLAGS"] = "--xla_a=1"', "inconclusive", ["flags_overwritten"]),
        ('os.environ["XLA_FLAGS"] += " --xla_a=1"', "same", []),
        ('os.environ["XLA_FLAGS"] = os.environ.get("XLA_FLAGS", "") + " --xla_a=1"', "same", []),
        ('os.environ["XLA_FLAGS"] = os.environ["XLA_FLAGS"] + " --xla_a=1"', "same", []),
    ],
)
def test_a_flag_that_a_named_file_overwrites_is_never_judged_the_same(cli, line, verdict, kinds):
    (cli.folder / "train.py").write_text(f"import os\n{line}\n{STEPS}\n")
    recipe = cli.recipe(command=[sys.executable, "-S", "train.py"], repeats=2)
    result = cli.json("run", recipe, "--ab", "--add-xla-flag=--xla_backend_optimization_level=0")
    comparison = result["variants"][1]["vs_baseline"]
    assert (comparison["verdict"], [caveat["kind"] for caveat in comparison["caveats"]]) == (verdict, kinds)

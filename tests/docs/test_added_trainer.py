"""The trainer that docs/trainers.md shows works when another package adds it."""

import json
import re
import tomllib

from tests.conftest import ROOT

SECTION = (ROOT / "docs" / "trainers.md").read_text().partition("## Trainers from other packages")[2]
TRAINING_SCRIPT = """
import sys
options = dict(argument.split("=") for argument in sys.argv[1:])
seconds = {"small": 1.0, "large": 2.0}[options["--config"]] * float(options["--scale"])
for step in range(int(options["--steps"])):
    print(f"step {step} took {seconds} s")
"""


def block(language):
    return re.search(rf"^```{language}\n(.*?)^```", SECTION, re.MULTILINE | re.DOTALL).group(1)


def install_lab(site_packages):
    """Write the files that pip would install for the package in the manual."""
    package = site_packages / "lab"
    package.mkdir(parents=True)
    (package / "benchmark.py").write_text(block("python"))
    (package / "train.py").write_text(TRAINING_SCRIPT)

    ((group, entry_points),) = tomllib.loads(block("toml"))["project"]["entry-points"].items()
    metadata = site_packages / "lab-1.0.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: lab\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text(f"[{group}]\nlab = {entry_points['lab']}\n")


def test_the_trainer_in_the_manual_gets_a_verdict(cli, tmp_path, monkeypatch):
    install_lab(tmp_path / "site-packages")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site-packages"))
    recipe = cli.recipe(trainer="lab", params={"scale": 3}, repeats=3, matrix={"lab.config": ["small", "large"]})

    process = cli.spawn("run", recipe, "--json")
    stdout, stderr = process.communicate()
    assert process.returncode == 0, stderr
    small, large = json.loads(stdout)["variants"]
    assert round(small["step_time_s"], 6) == 3
    assert large["vs_baseline"]["verdict"] == "slower"

"""Another package adds a trainer through its entry point. Each package here is built and installed for real."""

import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from uv import find_uv_bin

ROOT = Path(__file__).parents[2]

TORTOISE = '''
from benchmarks import Program, Section, Trainer


class TortoiseOptions(Section):
    pace: float = 1.0
    """The seconds that a step takes."""


class Tortoise(Trainer):
    options = TortoiseOptions
    step_pattern = r"lap (?P<step>\\d+) took (?P<seconds>\\S+)"
    default_steps = 6

    def program(self, variant, context):
        settings = variant.settings
        arguments = (str(settings.steps), str(settings.trainer_options.pace))
        return Program((context.python(settings), "-S", "-m", "tortoise.train", *arguments))
'''
TORTOISE_TRAINING = """
import os
import sys

seconds = float(sys.argv[2]) * (1 + 0.0001 * int(os.environ["SLICEBENCH_ROUND"]))
if "--xla_hurry=true" in os.environ.get("XLA_FLAGS", ""):
    seconds /= 2
for step in range(int(sys.argv[1])):
    print(f"lap {step} took {seconds}")
"""
FAULTY = """
from dataclasses import dataclass

from benchmarks import Program, Section, Trainer
from tortoise.trainer import Tortoise


class NoProgram(Trainer):
    pass


class Demanding(Tortoise):
    class options(Section):
        track: str


class Flagged(Trainer):
    def program(self, variant, context):
        return Program(["train"], {"XLA_FLAGS": "--xla_own=1"})


class Untyped(Tortoise):
    @dataclass
    class options:
        track: str = "oval"
"""
FAULTY_TRAINERS = {
    "crashing": "faulty.crashing:Trainer",
    "exiting": "faulty.exiting:Trainer",
    "misspelt": "faulty.trainers:Nothing",
    "stranger": "builtins:object",
    "unfinished": "faulty.trainers:NoProgram",
    "demanding": "faulty.trainers:Demanding",
    "untyped": "faulty.trainers:Untyped",
    "flagged": "faulty.trainers:Flagged",
    "mesh": "tortoise.trainer:Tortoise",
    "hare": "faulty.trainers:Tortoise",
    "builtin": "faulty.crashing:Trainer",
}


def install(target, name, files, trainers):
    """Build a wheel, and install it into the folder `target` with no network."""
    info = f"{name}-1.0.dist-info"
    entry_points = [f"{trainer} = {place}" for trainer, place in trainers.items()]
    files = {
        f"{name}/__init__.py": "",
        **files,
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/entry_points.txt": "\n".join(["[slicebench.trainers]", *entry_points]),
    }
    files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])
    wheel = target / f"{name}-1.0-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        for path, text in files.items():
            archive.writestr(path, text)
    offline = ["--offline", "--no-index", "--no-cache", "--no-config"]
    argv = [find_uv_bin(), "pip", "install", "--quiet", *offline, "--python", sys.executable, "--target", target, wheel]
    subprocess.run(argv, check=True)
    return target


@pytest.fixture(scope="module")
def tortoise(tmp_path_factory):
    files = {"tortoise/trainer.py": TORTOISE, "tortoise/train.py": TORTOISE_TRAINING}
    trainers = {"tortoise": "tortoise.trainer:Tortoise", "hare": "tortoise.trainer:Tortoise"}
    return install(tmp_path_factory.mktemp("tortoise"), "tortoise", files, trainers)


@pytest.fixture(scope="module")
def faulty(tmp_path_factory):
    files = {
        "faulty/trainers.py": FAULTY,
        "faulty/crashing.py": "import no_such_library",
        "faulty/exiting.py": "raise SystemExit(0)",
    }
    return install(tmp_path_factory.mktemp("faulty"), "faulty", files, FAULTY_TRAINERS)


def slicebench(packages, *args, status=0):
    """Run the command in a process that has these packages. The tests' own process has none of them."""
    env = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, packages))}
    done = subprocess.run([sys.executable, ROOT / "slicebench.py", *args], env=env, capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return done


def test_an_added_trainer_gets_a_verdict_and_its_run_is_shown_without_it(cli, tortoise):
    recipe = cli.recipe(trainer="tortoise", tortoise={"pace": 0.8}, repeats=3)
    edit = "--add-xla-flag=--xla_hurry=true"
    result = json.loads(slicebench([tortoise], "run", recipe, "--ab", edit, "--run-id", "race", "--json").stdout)
    unedited, edited = result["variants"]
    assert unedited["step_time_s"] == pytest.approx(0.8, rel=0.001)
    assert edited["step_time_s"] == pytest.approx(0.4, rel=0.001)
    assert edited["vs_baseline"]["verdict"] == "faster"

    assert "tortoise" in cli.refusal("run", recipe, "--dry-run")
    assert cli.json("show", "race")["variants"] == result["variants"]
    assert "faster" in cli("show", "race").stdout
    assert "race" in cli("list").stdout
    cli("report", "race")
    assert "faster" in (cli.folder / "race.html").read_text()
    refusal = cli.refusal("resume", "race")
    assert "uses the trainer tortoise, which" in refusal
    assert "Install the package" in refusal


def test_its_section_is_checked_can_be_an_axis_and_is_in_the_schema(cli, tortoise):
    recipe = cli.recipe(trainer="tortoise", tortoise={"pase": 2})
    refusal = slicebench([tortoise], "run", recipe, "--dry-run", status=2).stderr
    assert "recipe.yaml:3: tortoise.pase: unknown key. Did you mean pace?" in refusal

    recipe = cli.recipe(trainer="tortoise", matrix={"tortoise.pace": [0.25, 0.75]})
    jobsets = slicebench([tortoise], "run", recipe, "--dry-run", "--json").stdout
    assert jobsets.count('"0.25"') == jobsets.count('"0.75"') == 1

    schema = json.loads(slicebench([tortoise], "schema").stdout)
    assert schema["$defs"]["TortoiseOptions"]["properties"]["pace"]["description"] == "The seconds that a step takes."


@pytest.mark.parametrize(
    ("trainer", "words"),
    [
        ("crashing", "ModuleNotFoundError: No module named 'no_such_library'. Mend or reinstall its package."),
        ("exiting", "SystemExit: 0. Mend or reinstall its package."),
        ("misspelt", "has no attribute 'Nothing'"),
        ("stranger", "its entry point must name a subclass of benchmarks.Trainer."),
        ("unfinished", "abstract class NoProgram"),
        ("demanding", "each of its options needs a default."),
        ("untyped", "its `options` must be a subclass of benchmarks.Section."),
        ("mesh", "its options would take the place of the recipe key `mesh`."),
    ],
)
def test_a_broken_trainer_is_refused_with_the_reason(cli, tortoise, faulty, trainer, words):
    refusal = slicebench([tortoise, faulty], "run", cli.recipe(trainer=trainer), "--dry-run", status=2).stderr
    assert f"The trainer {trainer} ({FAULTY_TRAINERS[trainer]}, from the package faulty) cannot be used" in refusal
    assert words in refusal


def test_a_trainer_whose_own_flags_would_be_replaced_is_refused(cli, tortoise, faulty):
    refusal = slicebench([tortoise, faulty], "run", cli.recipe(trainer="flagged"), status=2).stderr
    assert "The trainer flagged sets XLA_FLAGS" in refusal
    assert "`edits`" in refusal
    assert cli.json("list")["runs"] == []


def test_a_name_that_two_packages_claim_is_refused(cli, tortoise, faulty):
    refusal = slicebench([tortoise, faulty], "run", cli.recipe(trainer="hare"), "--dry-run", status=2).stderr
    assert "Two packages add a trainer called hare: faulty and tortoise. Uninstall one of them." in refusal


@pytest.mark.parametrize(("trainer", "module"), [("tortoise", "tortoise.train"), ("builtin", "trainers.transformer")])
def test_a_broken_package_harms_no_other_trainer(cli, tortoise, faulty, trainer, module):
    assert module in slicebench([tortoise, faulty], "run", cli.recipe(trainer=trainer), "--dry-run").stdout

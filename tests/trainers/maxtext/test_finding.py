"""The pod's command runs, in real sh and Python, on trees with each layout that MaxText has had."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.manifests import container_of

SHOW = "import json, sys\nprint(json.dumps([__file__, __spec__ and __spec__.name, *sys.argv[1:]]))\n"
TODAY = "maxtext.trainers.pre_train.train"
LAYOUTS = {
    "today": {"maxtext/__init__.py": "", "maxtext/trainers/pre_train/train.py": SHOW, "maxtext/configs/base.yml": ""},
    "package": {
        "MaxText/__init__.py": "",
        "MaxText/max_utils.py": "",
        "MaxText/train.py": f"from MaxText import max_utils\n{SHOW}",
        "MaxText/configs/base.yml": "",
    },
    "script": {
        "MaxText/max_utils.py": "",
        "MaxText/train.py": f"import max_utils\n{SHOW}",
        "MaxText/configs/base.yml": "",
    },
    # For some weeks, the configs had moved to the new package and the trainer had not.
    "half moved": {"MaxText/__init__.py": "", "MaxText/train.py": SHOW, "maxtext/configs/base.yml": ""},
}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


@pytest.fixture
def work(tmp_path):
    (tmp_path / "the deps").mkdir()
    return tmp_path / "the deps"


@pytest.fixture
def in_pod(cli, work):
    def run(installed="", **keys):
        keys = {"trainer": "maxtext", "accelerator": "v6e-8", "python": sys.executable, **keys}
        [jobset] = cli.json("run", cli.recipe(params={"text": "a $b 'c'"}, **keys), "--dry-run")["items"]
        argv = [word.replace("$$", "$") for word in container_of(jobset)["command"]]
        env = {"PATH": os.environ["PATH"], "PYTHONPATH": str(installed)}
        done = subprocess.run(argv, cwd=work, env=env, capture_output=True, text=True, check=True)
        file, module, config, *params = json.loads(done.stdout.splitlines()[-1])
        assert params == argv[argv.index("-m") + 3 :]
        return work / file, module, work / config

    return run


@pytest.mark.parametrize("place", [".", "src", "../site-packages"])
@pytest.mark.parametrize(
    ("layout", "module"),
    [("today", TODAY), ("package", "MaxText.train"), ("script", None), ("half moved", "MaxText.train")],
)
def test_each_layout_runs_with_its_own_base_config(in_pod, work, layout, module, place):
    folder = (work / place).resolve()
    write(folder, LAYOUTS[layout])
    [train] = folder.rglob("train.py")
    [config] = folder.rglob("base.yml")
    assert in_pod(installed=folder if folder.name == "site-packages" else "") == (train, module, config)


def test_an_editable_install_is_found_through_its_import_hook(in_pod, work, tmp_path):
    write(tmp_path / "checkout", LAYOUTS["package"])
    hook = f"""
import importlib.machinery, sys
class Finder:
    def find_spec(name, path=None, target=None):
        return importlib.machinery.PathFinder.find_spec(name, [{str(tmp_path / "checkout")!r}])
sys.meta_path.append(Finder)
print("A line that is no answer.")
"""
    write(tmp_path / "site", {"sitecustomize.py": hook})
    assert in_pod(installed=tmp_path / "site")[2] == tmp_path / "checkout/MaxText/configs/base.yml"


def test_todays_module_wins_over_the_old_name_that_its_release_still_has(in_pod, work):
    write(work / "src", {**LAYOUTS["today"], **LAYOUTS["half moved"]})
    assert in_pod(installed=work / "src")[1] == TODAY


def test_an_old_checkout_in_the_working_folder_wins_over_an_installed_maxtext(in_pod, work, tmp_path):
    write(work, LAYOUTS["package"])
    write(tmp_path / "site", LAYOUTS["today"])
    assert in_pod(installed=tmp_path / "site")[0] == work / "MaxText/train.py"


def test_the_users_own_module_and_config_are_kept(in_pod, work):
    write(work, {**LAYOUTS["today"], **LAYOUTS["package"]})
    assert in_pod(maxtext={"module": "MaxText.train"})[1] == "MaxText.train"
    (work / "maxtext/trainers/pre_train/train.py").unlink()
    assert in_pod(maxtext={"base_config": "mine.yml"})[1:] == ("MaxText.train", work / "mine.yml")


def test_an_old_checkout_is_measured(cli):
    steps = """
for step in range(8):
    print(f"completed step: {step}, seconds: 2.000, TFLOP/s/device: 400.000, Tokens/s/device: 512.000, "
          "total_weights: 1024, loss: 9.500")
"""
    write(Path("old"), {**LAYOUTS["script"], "MaxText/train.py": f"import max_utils\n{steps}"})
    [variant] = cli.json("run", cli.recipe(trainer="maxtext", source="old", steps=8))["variants"]
    assert variant["step_time_s"] == 2


def test_a_missing_maxtext_is_named_as_the_cause_and_spends_no_restart(cli):
    result = cli("run", cli.recipe(trainer="maxtext", max_restarts=3), "--run-id=r", status=1)
    said = " ".join((result.stdout + result.stderr).split())
    assert "has no MaxText" in said
    assert f"has neither {TODAY} nor MaxText.train" in said
    assert cli.json("show", "r")["variants"][0]["trials"][0]["restarts"] == 0


def test_a_missing_python_is_refused_before_the_run(cli):
    assert "There is no program '/no/python'" in cli.refusal("run", cli.recipe(trainer="maxtext", python="/no/python"))

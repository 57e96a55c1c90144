"""Renders manifests that are the same on any machine."""

import json
import shlex
import shutil
from pathlib import Path

from click.testing import CliRunner

from tests.released.surface import find_program

INPUTS = Path(__file__).with_name("inputs")
ENVIRONMENT = {"LOGNAME": "alice", "WORD": "sesame"}


def copy_inputs():
    """Copies the recipes and the other inputs into the current folder."""
    shutil.copytree(INPUTS, Path.cwd(), dirs_exist_ok=True, copy_function=shutil.copyfile)


def dry_run(command):
    """Returns the manifests that a command prints. Its first word is `slicebench`, or a module's name."""
    program, *words = shlex.split(command)
    arguments = [*words, "--dry-run", "--json"]
    result = CliRunner().invoke(find_program(program), arguments, env=ENVIRONMENT, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)["items"]


def find_record(manifests):
    """Returns the ConfigMap that carries the run record to a supervisor, if there is one."""
    return next((manifest for manifest in manifests if "run.json" in manifest.get("data", {})), None)


def comparable_dry_run(command):
    """Returns a command's manifests without the run record, which holds a time and a version, and its digest."""
    manifests = dry_run(command)
    config_map = find_record(manifests)
    if config_map is None:
        return manifests
    config_map["data"]["run.json"] = "RECORD"
    name = config_map["metadata"]["name"]
    name_without_digest = name.rpartition("-")[0]
    return json.loads(json.dumps(manifests).replace(name, f"{name_without_digest}-DIGEST"))

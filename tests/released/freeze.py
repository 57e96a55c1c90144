"""Writes a release's folder from today's code: `python -m tests.released.freeze 0.2`."""

import argparse
import contextlib
import os
import tempfile
from pathlib import Path

import yaml

from tests.conftest import Cli
from tests.released import surface
from tests.released.dry_runs import INPUTS, comparable_dry_run, copy_inputs
from tests.released.frozen import read_frozen, write_frozen
from tests.released.outputs import describe_outputs


def freeze_all(release, cli):
    dry_runs = yaml.safe_load((INPUTS / "dry_runs.yaml").read_text())
    # Each program has a dry run there.
    names = sorted({command.split()[0] for command in dry_runs.values()})
    programs = {name: surface.find_program(name) for name in names}
    accelerators = (INPUTS / "accelerators.txt").read_text().split()
    write_frozen(release, "commands", surface.describe_commands(programs))
    write_frozen(release, "schema", surface.describe_schema(cli.json("schema")))
    write_frozen(release, "names", surface.describe_names(cli))
    write_frozen(release, "accelerators", {name: surface.describe_accelerator(name) for name in accelerators})
    write_frozen(release, "python", surface.describe_python())
    write_frozen(release, "outputs", describe_outputs(cli))
    for name, command in dry_runs.items():
        freeze_manifests(release, name, command)


def freeze_manifests(release, name, command):
    write_frozen(release, f"manifests/{name}", {"command": command, "manifests": comparable_dry_run(command)})


def leave_the_users_settings(folder):
    """Replaces the environment, so that nothing reads the user's store, config or credentials."""
    path = os.environ["PATH"]
    os.environ.clear()
    os.environ.update(PATH=path, HOME=folder, TPU_SKIP_MDS_QUERY="1", NO_GCE_CHECK="true")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("release", help="such as 0.2")
    parser.add_argument("--manifests", nargs="+", metavar="NAME", help="write only these frozen manifests again")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        leave_the_users_settings(folder)
        copy_inputs()
        if options.manifests:
            for name in options.manifests:
                freeze_manifests(options.release, name, read_frozen(options.release, f"manifests/{name}")["command"])
        else:
            freeze_all(options.release, Cli(Path(folder)))


if __name__ == "__main__":
    main()

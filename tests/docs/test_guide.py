"""The guide's commands work in the order given, and print what the guide shows."""

import re
import shlex
import sys

from tests.conftest import ROOT

GUIDE = (ROOT / "docs" / "guide.md").read_text()
# Real MaxText would take five minutes, so this prints its lines in its place. tests/system/maxtext runs the real one.
STAND_IN = """
import os
usual = 0.4 if "optimization_level=0" in os.environ.get("XLA_FLAGS", "") else 0.1
print("Total estimated memory size: 0.0 GB")
for step in range(20):
    seconds = usual * (1.5 if step == 15 else 1)
    print(f"completed step: {step}, seconds: {seconds}, TFLOP/s/device: {1 / seconds}, Tokens/s/device: {9 / seconds}")
"""
# Which caveats a run gets depends on how busy its machine was.
ABOUT_NOISE = re.compile(r"^Caveat .*| \(caveats?: .*\)|  (caveats|outlier|slow_steps|unlogged_time)\b.*| \(mean; .*\)")


def blocks(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def words_of(line):
    """Return the words of a line, without its figures and the rules of its tables."""
    line = ABOUT_NOISE.sub("", line).replace("under 0.01", "")
    return re.sub(r"\d[\d.,]*|─+", "", line).split()


def put_maxtexts_stand_in(folder):
    module = folder / "maxtext/trainers/pre_train/train.py"
    module.parent.mkdir(parents=True)
    module.write_text(STAND_IN)
    python = folder / "maxtext-env/bin/python"
    python.parent.mkdir(parents=True)
    python.write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} "$@"\n')
    python.chmod(0o755)


def test_the_guide_shows_what_its_commands_print(cli):
    put_maxtexts_stand_in(cli.folder)
    (script,) = blocks(GUIDE, "bash")
    (cli.folder / "run_recipe.sh").write_text(script)
    cli.recipe(blocks(GUIDE, "yaml")[0], "nightly.yaml")

    sessions = "".join(blocks(GUIDE, "console")).split("$ slicebench ")[1:]
    assert len(sessions) == 9
    for session in sessions:
        arguments, *shown = session.splitlines()
        is_meant_to_fail = arguments.startswith(("check", "history"))
        output = cli(*shlex.split(arguments), status=int(is_meant_to_fail)).output
        printed = [words_of(line) for line in output.splitlines()]
        for line in shown:
            assert line == "..." or words_of(line) in printed, (
                f"slicebench {arguments} does not print: {line}\n{output}"
            )


def test_the_page_on_results_explains_the_guides_table():
    (session,) = blocks((ROOT / "docs" / "results.md").read_text(), "console")
    _, _, table = session.partition("\n")
    assert table in GUIDE

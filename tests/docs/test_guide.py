"""The guide's commands work in the order given, and print what the guide shows."""

import json
import re
import shlex
import sys

from tests.conftest import ROOT

GUIDE = (ROOT / "docs" / "guide.md").read_text()
# Ten real JAX trials would take a minute, so this prints the builtin trainer's lines in its place.
# Some of its steps are slow, as on the guide's busy machine.
STAND_IN = """
import os
usual = 0.2 if "optimization_level=0" in os.environ.get("XLA_FLAGS", "") else 0.1
print("Using (GB) 0.02 / 1.0")
for step in range(40):
    seconds = usual + (0.1 if usual == 0.1 else 0.04) * (step % 10 == 5)
    print(f"completed step: {step}, seconds: {seconds}, TFLOP/s/device: {1 / seconds}, Tokens/s/device: {9 / seconds}")
"""


def blocks(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def without_figures(line):
    """Return the words of a line, with one sign in place of each number and each rule of a table."""
    line = re.sub(r"\d[\d.,]*", "#", line)
    return re.sub("─+", "─", line).split()


def test_the_guide_shows_what_its_commands_print(cli):
    (recipe,) = blocks(GUIDE, "yaml")
    command = json.dumps([sys.executable, "-S", "-c", STAND_IN])
    assert "trainer: builtin" in recipe
    cli.recipe(recipe.replace("trainer: builtin", f"command: {command}"), "opt.yaml")

    sessions = "".join(blocks(GUIDE, "console")).split("$ slicebench ")[1:]
    assert len(sessions) == 7
    for session in sessions:
        arguments, *shown = session.splitlines()
        printed = [without_figures(line) for line in cli(*shlex.split(arguments)).output.splitlines()]
        for line in shown:
            assert line == "..." or without_figures(line) in printed, f"slicebench {arguments} does not print: {line}"


def test_the_page_on_results_explains_the_guides_table():
    (table,) = blocks((ROOT / "docs" / "results.md").read_text(), "console")
    assert table in GUIDE

"""Failures and progress bars, through the command line."""

import sys

import pytest


def only_trial(result):
    (variant,) = result["variants"]
    (trial,) = variant["trials"]
    return trial


def test_a_key_that_maxtext_refuses_is_named_and_spends_no_restart(cli):
    program = "raise ValueError(\"'stepz' not in 'steps', 'run_name', 'model_name'.\")"
    trial = only_trial(cli.json("run", cli.recipe(command=[sys.executable, "-Sc", program], max_restarts=3), status=1))
    assert (trial["cause"]["kind"], trial["cause"]["error"], trial["restarts"]) == ("bad_config", "'stepz'", 0)


@pytest.mark.parametrize("line", [r"\rcompleted step: %d, seconds: 0.5", r"completed step: %d, seconds: 0.5\r"])
def test_every_step_of_a_progress_bar_is_read(cli, line):
    program = f"for step in range(2000): print('{line}' % step, end='')"
    trial = only_trial(cli.json("run", cli.recipe(command=[sys.executable, "-Sc", program], steps=2000)))
    assert (trial["state"], trial["steps"]) == ("succeeded", 2000)

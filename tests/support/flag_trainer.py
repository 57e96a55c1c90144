"""Prints steps without doing any, and reacts to its flags. Each variable holds words that all must be in the flags."""

import os
import random
import sys
import time

flags = f"{os.environ.get('XLA_FLAGS', '')} {os.environ.get('NEURON_CC_FLAGS', '')} ".replace(",", " ")


def has(variable):
    return variable in os.environ and all(f"{word} " in flags for word in os.environ[variable].split())


if log := os.environ.get("STARTS_FILE"):
    with open(log, "a") as file:  # noqa: PTH123
        print(flags, file=file)
    with open(log) as file:  # noqa: PTH123
        while os.environ.get("HANG_AT") == str(len(file.readlines())):
            time.sleep(60)
if has("FAILS_WITH") or ("NEEDS" in os.environ and not has("NEEDS")):
    sys.exit(7)
noise = random.Random(f"{flags}{os.environ['SLICEBENCH_ROUND']}").gauss(1, 0.002)
for step in range(4):
    print(f"completed step: {step}, seconds: {noise * (1.5 if has('SLOW_WITH') else 1)}, loss: {3 + has('LOSS_WITH')}")

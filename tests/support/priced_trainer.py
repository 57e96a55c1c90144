"""Prints steps without doing any. Its step time has 0.2% of noise, which is seeded by the run and the trial.

COST is the true step time. WITHOUT holds `flag:percent` pairs, each the price of leaving that flag out.
"""

import os
import random
import time
from pathlib import Path

trial = "/".join(Path(os.environ["SLICEBENCH_OUTPUT_DIR"]).parts[-2:])
if starts := os.environ.get("STARTS_FILE"):
    with Path(starts).open("a") as file:
        print(trial, file=file)
    if os.environ.get("HANG_AT") == str(len(Path(starts).read_text().split())):
        time.sleep(600)
time.sleep(float(os.environ.get("TAKES_S", 0)))

seconds = float(os.environ.get("COST", 1)) * random.Random(trial.partition("-retry")[0]).gauss(1, 0.002)
for pair in os.environ.get("WITHOUT", "").split():
    flag, percent = pair.split(":")
    if flag not in os.environ.get("XLA_FLAGS", "").split():
        seconds *= 1 + float(percent) / 100
for step in range(6):
    print(f"completed step: {step}, seconds: {seconds}, loss: 3")

"""Says what it was given, then logs steps as AXLearn does. Like AXLearn, it does not know when to stop."""

import itertools
import json
import os
import sys
import time
from pathlib import Path

if folder := os.environ.get("GIVEN"):
    given = {"argv": sys.argv[1:], "env": dict(os.environ)}
    Path(folder, f"{os.environ['PROCESS_ID']}.json").write_text(json.dumps(given))
    while len(list(Path(folder).iterdir())) < int(os.environ["NUM_PROCESSES"]):
        time.sleep(0.05)
for step in itertools.count(1):
    time.sleep(0.05)
    print(f"I0101 00:00:00.000000 1 trainer.py:423] gpt_trainer process   0 step {step:8}] loss=2.5 aux={{}}")

"""Prints steps without doing any, for tests of what happens around a trainer. Variables steer it."""

import os
import sys
import time

get = os.environ.get
if get("STARTS_FILE"):
    with open(get("STARTS_FILE"), "a") as file:  # noqa: PTH123
        print(os.getpid(), get("SLICEBENCH_OUTPUT_DIR"), file=file)
if get("SAY"):
    print(get("SAY"))
seconds = float(get("STEP_SECONDS", "0.5")) * (1 + 0.0001 * int(get("SLICEBENCH_ROUND", "1")))
for step in range(int(get("STEPS") or get("SLICEBENCH_STEPS") or 6)):
    time.sleep(float(get("SLEEP", "0")))
    print(f"completed step: {step}, seconds: {seconds * (10 if step < 2 else 1)}, loss: {get('LOSS', '3.0')}")
while get("HOLD_UNTIL") and not os.path.exists(get("HOLD_UNTIL")):  # noqa: PTH110
    time.sleep(0.05)
sys.exit(int(get("EXIT", "0")))

"""Makes a step every 10 ms, saves its step number every 10, and goes on from there. FAULT makes it misbehave."""

import os
import signal
import sys
import time
from pathlib import Path

folder = Path(os.environ["SLICEBENCH_OUTPUT_DIR"])
folder.mkdir(parents=True, exist_ok=True)
saved, fault = folder / "step", os.environ.get("FAULT")
first = int(saved.read_text()) if saved.exists() else 0
if fault == "deaf":
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
for step in range(first, int(os.environ["SLICEBENCH_STEPS"])):
    while step == 15 and (fault == "hang" or (fault == "hang once" and not first)):
        print("still here")
        time.sleep(0.05)
    if step == 15 and fault == "crash":
        sys.exit("the disk is on fire")
    time.sleep(0.01)
    print(f"completed step: {step}, seconds: 0.01, loss: {'nan' if fault == 'nan' and step > 5 else 2.5}")
    if step % 10 == 9:
        (folder / "draft").write_text(str(step + 1))
        (folder / "draft").replace(saved)

"""Prints 40 steps without doing any. Each flag that it knows gives it a quirk, and most also make it quicker."""

import json
import os
import random

flags = os.environ.get("XLA_FLAGS", "")
batch = json.loads(os.environ.get("SLICEBENCH_PARAMS", "{}")).get("batch_size", 1)
GAINS = {"honest": 0.97, "stalls": 0.95, "flat": 0.8, "spikes": 0.8, "drifts": 0.8, "half_the_devices": 0.8}


def has(quirk):
    return f"--xla_{quirk}=1" in flags


usual_s = random.Random(f"{flags}{os.environ['SLICEBENCH_ROUND']}").gauss(1, 0.001) * batch**0.5
for quirk, factor in GAINS.items():
    if has(quirk):
        usual_s *= factor

print(f"Num_devices: {1 if has('half_the_devices') else 2}")
for step in range(40):
    seconds = usual_s * (3 if has("stalls") and step % 10 == 9 else 1)
    loss = 8 - 0.05 * step * batch**0.5
    if has("flat"):
        loss = 8
    if has("spikes") and step == 20:
        loss = 30
    if has("drifts"):
        loss += 0.015 * step
    print(f"completed step: {step}, seconds: {seconds}, Tokens/s/device: {100 * batch / seconds}, loss: {loss}")

"""The cost model's architectures are held against real MaxText's own count of FLOPs."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

from benchmarks.cost_model.named_architectures import ARCHITECTURES, NOT_MODELLED

# This is longer than any window or chunk.
LENGTH = 16384
# MaxText lacks the first, refuses the second's name, and lets the others have only their own lengths or kernels.
NOT_COUNTED = {"mt-nlg-530b", "llama3-405b", "gpt3-6b", "gpt3-22b", "deepseek3.2-671b"}


def as_maxtext_counts(name, model):
    if name.startswith("olmo3"):
        return replace(model, window=0)  # MaxText counts its local layers as global ones.
    return replace(model, gated_attention=False)  # MaxText leaves out the projection of the gate.


def test_each_of_its_models_has_its_flops_or_a_reason(maxtext_python, offline, tmp_path):
    names = sorted(set(ARCHITECTURES) - NOT_COUNTED)
    file = tmp_path / "answer.json"
    asked = json.dumps({"models": names, "length": LENGTH})
    offline(maxtext_python, Path(__file__).with_name("count_flops.py"), file, stdin=asked)
    answer = json.loads(file.read_text())
    assert set(answer["files"]) - set(ARCHITECTURES) == set(NOT_MODELLED)
    ours = {name: as_maxtext_counts(name, ARCHITECTURES[name]).flops_per_token(LENGTH, causal=True) for name in names}
    assert ours == pytest.approx(answer["flops"], rel=0.002)

"""A launch script gets a verdict from real MaxText in two commands."""

import json
import sys

from tests.conftest import ROOT

SCRIPT = r"""#!/bin/bash
export CLUSTER=""
export OUT=""
export JOB="tiny-$(date +%H%M)"
FLAGS="--xla_backend_optimization_level=0"
PARAMS="dataset_type=synthetic enable_checkpointing=False attention=dot_product base_emb_dim=64 base_num_query_heads=2 \
base_num_kv_heads=2 head_dim=32 base_mlp_dim=128 base_num_decoder_layers=2 vocab_size=256 max_target_length=64 \
per_device_batch_size=2 steps=8 base_output_directory=${OUT} run_name=${JOB}"

xpk workload create --cluster=$CLUSTER --workload="${JOB}" --device-type=cpu-1x1 --docker-image=example.com/m:1 \
  --command="set -e && export XLA_FLAGS='${FLAGS}' && \
${PYTHON:-python3} -m maxtext.trainers.pre_train.train maxtext/configs/base.yml ${PARAMS} | tee train.log && \
gsutil cp train.log ${OUT}/${JOB}/train-\${TPU_WORKER_ID}.log"
"""


def test_an_imported_script_gets_a_verdict(maxtext_python, offline, tmp_path):
    (tmp_path / "run.sh").write_text(SCRIPT)
    slicebench = (sys.executable, ROOT / "slicebench.py")
    variables = (f"--var=PYTHON={maxtext_python}", f"--var=OUT={tmp_path / 'out'}")
    offline(*slicebench, "import", "run.sh", "-o", "tiny.yaml", *variables)
    ab = ("--ab", "--remove-xla-flag=xla_backend_optimization_level", "--set=repeats=2")
    result = json.loads(offline(*slicebench, "run", "tiny.yaml", *ab, "--json"))

    trials = [trial for variant in result["variants"] for trial in variant["trials"]]
    assert [(trial["state"], trial["steps"]) for trial in trials] == [("succeeded", 8)] * 4
    assert result["variants"][1]["vs_baseline"]["ratio"] > 0

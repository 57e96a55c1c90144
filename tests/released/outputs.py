"""Runs the commands that need no cluster, and describes the keys of what they print."""

import csv
import json
import os
import sys
import threading
from unittest import mock

from tests.conftest import FAKE_TRAINER, ROOT
from tests.released.dry_runs import copy_inputs
from tests.released.json_keys import describe_json
from tests.reports.test_bigquery import BigQuery

FLAG_TRAINER = [sys.executable, "-S", str(ROOT / "tests/support/flag_trainer.py")]
RESUMING_TRAINER = [sys.executable, "-S", str(ROOT / "tests/support/resuming_trainer.py")]


def _json_lines(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def _print_runs(cli):
    matrix = {"case": {"fast": {}, "slow": {"env": {"STEP_SECONDS": "1"}}, "broken": {"env": {"EXIT": "7"}}}}
    recipe = cli.recipe(command=FAKE_TRAINER, tokens_per_step=64, repeats=2, matrix=matrix)
    yield "run", [cli.json("run", recipe, "--run-id=r1", status=1)]
    yield "show", [cli.json("show", "r1")]
    yield "resume", [cli.json("resume", "r1", status=1)]
    yield "cancel", [cli.json("cancel", "r1")]
    yield "list", [cli.json("list")]
    yield "logs", _json_lines(cli("logs", "r1", "--json"))
    yield "compare", [cli.json("compare", "r1:fast", "r1:slow")]
    yield "report", [cli.json("report", "r1", "--format=markdown")]
    yield "report --output", [cli.json("report", "r1", "--output=r1.md")]
    yield "export", [cli.json("export", "r1")]
    yield "export --output", [cli.json("export", "r1", "--output=r1.csv")]
    yield "export --format jsonl", _json_lines(cli("export", "r1", "--format=jsonl"))
    yield "run --dry-run", [cli.json("run", recipe, "--dry-run") | {"items": []}]


def _print_history(cli):
    for seconds in ("1", "1", "1", "2", "2", "2"):
        cli("run", cli.fake_recipe(name="nightly", env={"STEP_SECONDS": seconds}))
    yield "history", [cli.json("history", "nightly", "--gate", status=1)]


def _print_soak(cli):
    disruptions = [{"method": "kill", "at_step": 14}, {"method": "sigterm", "after": "1h"}]
    recipe = cli.recipe(command=RESUMING_TRAINER, steps=150, disruptions=disruptions, objectives={"max_restarts": 2})
    yield "soak", [cli.json("soak", recipe, status=1)]


def _print_experiments(cli):
    keys = {"command": FLAG_TRAINER, "xla_flags": {"add": "--xla_a=1"}, "repeats": 2}
    recipe = cli.recipe(**keys, env={"FAILS_WITH": "--xla_a=1"})
    yield "flags bisect", [cli.json("flags", "bisect", recipe)]
    tune = {"on_off": ["--xla_a=1"], "use_compiler": False}
    recipe = cli.recipe(**keys, env={"SLOW_WITH": "--xla_a=1"}, tune=tune)
    yield "flags ablate", [cli.json("flags", "ablate", recipe)]
    yield "flags tune", [cli.json("flags", "tune", recipe, "--run-id=tuning")]


def _print_plans(cli):
    copy_inputs()
    edits = ("--remove-xla-flag=xla_tpu_scoped_vmem_limit_kib", "--add-xla-flag=worker:--for_worker=1")
    yield "flags explain", [cli.json("flags", "explain", "llama_pw_vs_mcjax", *edits)]
    yield "flags list", [cli.json("flags", "list")]
    yield "models", [cli.json("models")]
    yield "models NAME", [cli.json("models", "llama3_1_8b_8192")]
    yield "recipe", [cli.json("recipe")]
    # Trainium's compiler is not here, so this check is quick, and has a finding.
    unchecked = ("--set=accelerator=trn2.48xlarge", "--add-neuron-cc-flag=-O1")
    yield "check", [cli.json("check", "builtin", *unchecked, status=1)]
    budget = ("--tokens=1e9", "--price=2")
    yield "estimate", [cli.json("estimate", "gpu.yaml", *budget, "--flops_efficiency=0.5")]
    yield "estimate --search", [cli.json("estimate", "gpu.yaml", *budget, "--search", "--top=1")]
    yield "estimate --csv", [cli.json("estimate", "--csv=trainings.csv", *budget, status=2)]


def _export_to_bigquery(cli):
    """Returns what the command prints, and the table that it makes in a fake of BigQuery on loopback."""
    with BigQuery() as server:
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        try:
            with mock.patch.dict(os.environ, BIGQUERY_EMULATOR_HOST=f"http://127.0.0.1:{server.server_port}"):
                printed = cli.json("export", "r1", "--bigquery=lab.runs")
        finally:
            server.shutdown()
    return printed, server.table


def describe_outputs(cli):
    """Returns the JSON keys of each command, and the columns of the exports. It checks exit statuses on the way."""
    keys = {}
    for print_all in (_print_runs, _print_history, _print_soak, _print_experiments, _print_plans):
        for command, documents in print_all(cli):
            keys[command] = describe_json(*documents)
    printed, table = _export_to_bigquery(cli)
    keys["export --bigquery"] = describe_json(printed)
    return {
        "json": keys,
        "csv": next(csv.reader(cli("export", "r1").stdout.splitlines())),
        "bigquery": {
            "table": table["tableReference"]["tableId"],
            "columns": {field["name"]: field["type"] for field in table["schema"]["fields"]},
        },
    }

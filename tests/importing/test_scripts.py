"""Launch scripts and pasted command lines become recipes."""

import codecs
import json
import os
import subprocess
import sys

import pytest
from click.testing import CliRunner

import benchmarks
from benchmarks.cli.main import slicebench
from tests.importing.launches import FLAGS, PARAMS, SCRIPT, TRAIN, xpk
from tests.support.manifests import container_of, trainer_argv, trainer_env

GIVEN = {"IMAGE": "example.com/m:1", "OUT": "gs://bucket/runs"}


def test_a_published_script_becomes_data(imported):
    recipe = imported(SCRIPT, **GIVEN)
    assert recipe.keys == {
        "trainer": "maxtext",
        "image": "example.com/m:1",
        "accelerator": "tpu7x-4x4x4",
        "slices": 2,
        "steps": 12,
        "output_dir": "gs://bucket/runs",
        "cluster": {"queue": "multislice-queue", "priority": "very-high", "placement_policy": "xpk"},
        "xpk_storage": [],
        "env": {"MINE": "a b"},
        "params": PARAMS,
        "xla_flags": {"add": FLAGS},
    }
    assert recipe.missing == {"env.ARTIFACT_DIR": ["LOGS"], "cluster.name": ["CLUSTER"], "cluster.project": ["PROJECT"]}
    assert "train.log and its upload" in recipe.notes
    assert recipe.warnings == ""
    env = trainer_env(recipe.jobset())
    assert (env["LIBTPU_INIT_ARGS"].split(), env["JAX_PLATFORMS"]) == (FLAGS, "tpu,cpu")


def test_the_image_and_the_folder_can_be_given_at_the_run(imported):
    recipe = imported(SCRIPT)
    assert (recipe.missing["image"], recipe.missing["output_dir"]) == (["IMAGE"], ["OUT"])
    assert "needs" not in recipe.keys
    jobset = recipe.jobset("--set=image=example.com/m:1", "--set=output_dir=gs://bucket/runs")
    assert any(word.startswith("base_output_directory=gs://bucket/runs/") for word in trainer_argv(jobset))
    assert not any("$" in word for word in [*trainer_argv(jobset), *map(str, trainer_env(jobset).values())])


def test_it_says_what_to_give_and_what_to_run(cli):
    (cli.folder / "run.sh").write_text(SCRIPT)
    said = cli("import", "run.sh", "-o", "tiny.yaml", "--var", "IMAGEE=x").output
    assert "Wrote tiny.yaml: maxtext on tpu7x-4x4x4, with 6 params and 3 flags." in said
    assert "--var PROJECT=" in said
    assert "--var IMAGEE has no effect, since the launch does not use that variable. Did you mean IMAGE?" in said
    assert said.endswith(
        "Next: slicebench run tiny.yaml --set image=IMAGE --set output_dir=gs://BUCKET/FOLDER --context CONTEXT --ab "
        "--remove-xla-flag=xla_tpu_rwb_fusion\n"
    )


def test_a_verdict_takes_two_commands(cli):
    trainer = cli.folder / "python3"
    trainer.write_text(
        '#!/bin/sh\n[ "$1" = -c ] && exit\ncase $XLA_FLAGS in *fast_math*) s=1 ;; *) s=2 ;; esac\n'
        'for i in 0 1 2 3 4 5; do echo "completed step: $i, seconds: $s.00$SLICEBENCH_ROUND, loss: 1"; done\n'
    )
    trainer.chmod(0o755)
    command = f"export XLA_FLAGS='--xla_cpu_enable_fast_math=true' && {cli.folder}/{TRAIN} steps=6 run_name=$NAME"
    (cli.folder / "run.sh").write_text(xpk(command, before="NAME=$(date +%s)").replace("v6e-8", "cpu-1x1"))
    cli("import", "run.sh", "-o", "r.yaml")
    ab = ["--ab", "--remove-xla-flag=xla_cpu_enable_fast_math", "--set=repeats=3"]
    assert cli.json("run", "r.yaml", *ab)["variants"][1]["vs_baseline"]["verdict"] == "slower"


def test_nothing_is_executed(imported, cli):
    imported(xpk(f"touch b; {TRAIN} a=$(touch c)", before="touch a; X=`touch d`; eval 'touch e'"))
    assert sorted(path.name for path in cli.folder.iterdir()) == ["imported.yaml", "launch"]


@pytest.mark.parametrize(
    ("before", "variables", "expected"),
    [
        ("A=1", {"A": 2}, 2),
        ("A=$(date +%s)", {"A": 2}, 2),
        ("A=${A:-1}", {}, 1),
        ("B=''; A=${B:-1}", {}, 1),
        ("A=x; A+=y", {"A": "z"}, "zy"),
        ("A=$1", {"1": "first"}, "first"),
        ("B=gs://b/; A=${B%/}/c", {}, "gs://b/c"),
        ("B=a_b_c; A=${B//_/-}", {}, "a-b-c"),
        ("case $M in small) A=1;; l*|huge) A=2;; *) A=3;; esac", {"M": "large"}, 2),
        ("if [ $N -gt 4 ]; then A=1; else A=2; fi", {"N": 8}, 1),
        ('if [ -n "$DEBUG" ]; then A=1; else A=2; fi', {}, 2),
        ('B=""; if [ -z "$B" ]; then A=1; else A=2; fi', {}, 1),
        ("if [ -f here ]; then A=1; else A=2; fi", {"A": 3}, 3),
        ("A=''", {"A": ""}, ""),
        ('B=1; A=$(cat <<END\n"x$B"\\\ny\nEND\n)', {}, "x1y"),
        ("B=1; A=$(cat <<'END'\n'$B'\nEND\n)", {}, "$B"),
    ],
)
def test_variables(imported, before, variables, expected):
    recipe = imported(xpk(f"{TRAIN} a=$A", before=before), **variables)
    assert (recipe.keys["params"], recipe.warnings) == ({"a": expected}, "")


@pytest.mark.parametrize(
    ("text", "value"),
    [
        *(("1e-4", 1e-4), ("True", True), ("no", False), ("010", 8), ("1_000", 1000), ("1.10", 1.1), ("None", "None")),
        *(("2026-01-01", "2026-01-01"), ("a,b", "a,b"), ("'a b'", "a b"), ("'$5'", "$5"), ("", ""), ("x=y", "x=y")),
        *(("\"'1e-4'\"", "1e-4"), ("\"'true'\"", "true"), ("\"'007'\"", "007"), ("1 a=2", 2), ("/d/*.x", "/d/*.x")),
        *(("\"['data',[1,null]]\"", ["data", [1, None]]), ("'{b: 1}'", {"b": 1}), ("null", "none")),
    ],
)
def test_a_param_means_what_it_means_to_maxtext(imported, text, value):
    assert repr(imported(f"{TRAIN} a={text}").keys["params"]["a"]) == repr(value)


@pytest.mark.parametrize(
    ("launch", "key", "variable", "remedy"),
    [
        (xpk(f"{TRAIN} dataset_path=$D/c4", before='D=""'), "params.dataset_path", "D", "--set=params.dataset_path=x"),
        (xpk(f"{TRAIN} seed=$S", before="S=$(date +%s)"), "params.seed", "S", "--set=params.seed=1"),
        (xpk(f"{TRAIN} steps=$N"), "steps", "N", "--set=steps=5"),
        (xpk(TRAIN, "--num-slices $N"), "slices", "N", "--set=slices=2"),
        (xpk(TRAIN, "--tpu-type=<tpu-type>"), "accelerator", "tpu_type", "--set=accelerator=v6e-8"),
        (xpk(f"pip install '$PKG' && {TRAIN}"), "env.PKG", "PKG", "--set=env.PKG=x"),
        (xpk(f"XLA_FLAGS=--xla_dump_to=$D {TRAIN}"), "--xla_dump_to", "D", "--add-xla-flag=--xla_dump_to=/d"),
        (xpk(f"export LIBTPU_INIT_ARGS='$MORE'; {TRAIN}"), "$MORE", "MORE", "--set=needs.$MORE=null"),
        (xpk("$ALL"), "command", "ALL", "--set=command=[a]"),
        (xpk(f"{TRAIN} $MORE"), "$MORE", "MORE", "--set=needs.$MORE=null"),
        (xpk(f"{TRAIN} a=$A", before="if [ -f x ]; then A=1; else A=2; fi"), "params.a", "A", "--set=params.a=1"),
    ],
)
def test_an_unknown_value_is_named_and_holds_up_a_run(imported, cli, launch, key, variable, remedy):
    recipe = imported(launch)
    assert (recipe.missing, list(recipe.keys["needs"])) == ({key: [variable]}, [key])
    assert f"--var {variable}=" in cli("run", "imported.yaml", "--dry-run").stderr
    assert "would be refused" not in cli("run", "imported.yaml", "--dry-run", remedy).stderr


def test_a_real_run_is_refused_while_a_value_is_missing(imported, cli):
    imported(f"{TRAIN} dataset_path=$DATA")
    assert "needs `params.dataset_path`" in cli.refusal("run", "imported.yaml")


RECORDER = """#!/bin/bash
[ "$1" = -c ] && exit
{ printf '%s\\n' "${0##*/}" "$@" "in ${PWD##*/}" "$A|$B|$LIBTPU_INIT_ARGS"; } |
  grep -vE 'base.yml|^(run_name|base_out)' >> "$RECORD"
"""


@pytest.mark.parametrize(
    "command",
    [
        f"D=sub; mkdir -p $D && cd $D && pip install 'a b' && {TRAIN} steps=3 a=1 2>&1 | tee log",
        f'export A="$HOSTNAME-x" B=1; pip install "$B"\n{TRAIN} steps=3; pip done "$A"',
        f"prepare() {{ pip install $1; }}; for p in x y; do prepare $p; done; B=2 {TRAIN} steps=3 || exit 1",
        f"export A=1; pip install $A; export A=2; {TRAIN} steps=3",
        f"main() {{ pip install x; {TRAIN} steps=3; }}; main",
        f"(export LIBTPU_INIT_ARGS='--a=1 --b=2' && pip install x && {TRAIN} steps=3) & wait",
        f"export A=$(echo x); unset B; timeout 9 {TRAIN} steps=3",
        "export A='$x'; python3 train.py --name 'a b' '$A'",
        f"M=x; F=out; if [ $M = x ]; then pip install y; fi; cat <<END >$F\n$M\nEND\npip $(cat out); {TRAIN} steps=3",
        "python3 one.py && A=1 python3 two.py",
    ],
)
def test_the_programs_get_what_bash_gives_them(imported, cli, command):
    programs = cli.folder / "bin"
    programs.mkdir()
    for name in ("python3", "pip"):
        (programs / name).write_text(RECORDER)
        (programs / name).chmod(0o755)

    def record(name, argv, env):
        env = {"PATH": f"{programs}:{os.environ['PATH']}", "RECORD": str(cli.folder / name), **env}
        subprocess.run(argv, env=env, check=True, capture_output=True)
        lines = (cli.folder / name).read_text().splitlines()
        return [line for line in lines if not line.startswith(("hardware=", "skip_jax"))]

    jobset = imported(command).jobset("--set=accelerator=cpu-1x1")
    argv = [word.replace("$$", "$") for word in container_of(jobset)["command"]]
    env = {name: value.replace("$$", "$") for name, value in trainer_env(jobset).items() if isinstance(value, str)}
    ours = record("ours", argv, env)
    theirs = record("theirs", ["bash", "-c", command], {})
    # A variable that the trainer gets is in the recipe's `env`, so `setup` sees it too.
    assert [line for line in ours if "|" not in line] == [line for line in theirs if "|" not in line]
    assert ours[-1] == theirs[-1]


@pytest.mark.parametrize(
    ("launch", "said"),
    [
        (xpk(TRAIN, "--docker-name x --brand-new=1"), "--docker-name, --brand-new"),
        (xpk(TRAIN, before="docker build .; gsutil cp a b"), "docker, gsutil"),
        (xpk(TRAIN, before="source other.sh"), "other.sh was not found"),
        (xpk(TRAIN, before="export LIBTPU_INIT_ARGS=--a=1"), "never passes it"),
        (xpk(TRAIN, before='[ -n "$FAST" ] && A=1'), "tests FAST"),
        (xpk(f"{TRAIN} a=1") + xpk(f"{TRAIN} a=2"), "has 2 launches"),
        ("for A in 1 2; do" + xpk(f"{TRAIN} a=$A") + "done", "in a loop"),
        (xpk(f"{TRAIN} a=1; {TRAIN} a=2"), "more than once"),
        (xpk(f"{TRAIN} && gsutil cp -r /tmp/p $WHERE"), "left out of `after`. It needs --var WHERE="),
        (xpk(f"source env.sh && {TRAIN}"), "env.sh was not read"),
        (xpk(f"export LIBTPU_INIT_ARGS='--a=1 B=2'; {TRAIN}"), "are left out: B=2"),
        (xpk(TRAIN), "no number of steps"),
        (xpk("python3 train.py"), "`step_pattern` or `metrics`"),
        (f"XLA_FLAGS=--a=1\n{TRAIN}", "never exported"),
        (f"{TRAIN} a=1 \\\n # b=2 \\\n c=3", "c is set after"),
        (f"{TRAIN} 'a=${{steps}}'", "stays shell text"),
    ],
)
def test_nothing_is_dropped_in_silence(imported, launch, said):
    recipe = imported(launch)
    assert said in recipe.notes + recipe.warnings


def test_a_later_launch_and_a_sourced_file(imported, cli):
    (cli.folder / "values.sh").write_text("A=7\n")
    recipe = imported(xpk(f"{TRAIN} a=1") + xpk(f"{TRAIN} a=$A", before=". ./values.sh"), "--launch=2")
    assert (recipe.keys["params"], recipe.warnings) == ({"a": 7}, "")


def test_maxtexts_variables_for_the_params_that_each_trial_sets_become_keys(imported):
    keys = imported(f"export M_RUN_NAME=mine M_STEPS=7; {TRAIN}").keys
    assert keys == {"name": "mine", "trainer": "maxtext", "steps": 7}


def test_no_secret_is_copied_or_printed(imported, cli, monkeypatch):
    secrets = [
        "hf_" + "aB3dE6gH9j" * 3 + "kLmN",
        "hunter2",
        "Zq81Lm20Xx77Pp31",
        "pw9Xk2Lq7",
        "fromMyShell81",
        "Ab12Cd34Ef",
    ]
    monkeypatch.setenv("PASSED_ON", secrets[4])
    command = (
        f"export HF_TOKEN={secrets[0]} OTHER=$DB_PASSWORD LATER=$WANDB_API_KEY; login $SERVICE_TOKEN; "
        f"pip install git+https://me:{secrets[3]}@example.com/x; {TRAIN} hf_access_token=$SERVICE_TOKEN"
    )
    launch = xpk(command, f"--env PASSED_ON --api-key={secrets[5]}", before=f"DB_PASSWORD={secrets[1]}")
    recipe = imported(launch, SERVICE_TOKEN=secrets[2])
    assert [secret for secret in secrets if secret in recipe.text + json.dumps(recipe.result)] == []
    assert recipe.keys["params"] == {"hf_access_token": {"from_env": "SERVICE_TOKEN"}}
    assert recipe.keys["env"]["LATER"] == {"from_env": "WANDB_API_KEY"}
    for name in recipe.result["secrets"]:
        monkeypatch.setenv(name, f"value-of-{name}")
    assert trainer_env(recipe.jobset())["OTHER"] == "value-of-DB_PASSWORD"


@pytest.mark.parametrize(
    "saved",
    [
        codecs.BOM_UTF8 + SCRIPT.replace("\n", "\r\n").encode(),
        SCRIPT.encode("utf-16"),
        SCRIPT.replace("\\\n", "\\ \n"),
        SCRIPT.replace("  --", "\u00a0\u00a0--"),
        SCRIPT.replace("\nxpk ", "\n$ python3 ~/xpk/xpk.py "),
        f"Run this, and don't wait:\n\n```bash\n{SCRIPT}```\n",
    ],
    ids=["windows", "utf-16", "trailing spaces", "no-break spaces", "prompt", "markdown"],
)
def test_a_script_as_people_save_it(imported, saved):
    assert imported(saved, **GIVEN).text == imported(SCRIPT, **GIVEN).text


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "No launch was found"),
        ("envsubst < job.yaml | kubectl apply -f -", "import that file"),
        ("trainer: maxtext\n", "No launch was found"),
        ("--xla_a=1 --xla_b=2", "--xla-flags-file"),
        ('\nxpk workload create --command "a', "line 2"),
        ("xpk workload create --command \u201ca b\u201d", "curly quotes"),
        ("xpk workload create --workload w\n --command a", "backslash is missing"),
        ("xpk workload create --workload w", "no --command"),
        (xpk(TRAIN, "--num-slices two"), "'two' is not a valid integer"),
        ("abc\0d", "not text"),
        (f"f() {{ f; }}; f; {TRAIN}", "nested too deeply"),
        pytest.param("#" * 100_001, "the limit", id="long"),
    ],
)
def test_bad_input_is_refused_with_its_cause(cli, text, cause):
    (cli.folder / "launch").write_text(text)
    assert cause in cli.refusal("import", "launch", "-o", "r.yaml")
    assert not (cli.folder / "r.yaml").exists()


def test_no_file_is_replaced_unasked(cli):
    (cli.folder / "run.sh").write_text(SCRIPT)
    cli.recipe("steps: 1\n")
    assert "--force" in cli.refusal("import", "run.sh", "-o", "recipe.yaml")
    assert "itself" in cli.refusal("import", "run.sh", "-o", "run.sh", "--force")
    assert (cli.folder / "recipe.yaml").read_text() == "steps: 1\n"


def test_the_standard_input_becomes_a_printed_recipe(cli):
    result = CliRunner().invoke(slicebench, ["import", "-"], input=f"$ {sys.executable} MaxText/train.py my.yml a=1\n")
    assert result.stdout.endswith("maxtext:\n  base_config: my.yml\n\nparams:\n  a: 1\n")


def test_the_python_api(cli, caplog):
    (cli.folder / "run.sh").write_text(SCRIPT)
    result = benchmarks.import_recipe("run.sh", "tiny.yaml", variables={**GIVEN, "VMEM_MIB": 1})
    assert "--var PROJECT=" in caplog.text
    assert trainer_env(benchmarks.dry_run(result.recipe)[0])["LIBTPU_INIT_ARGS"].split()[0].endswith("kib=1024")


def test_a_program_before_the_trainer_keeps_its_own_variables(imported):
    recipe = imported(xpk(f"export JAX_PLATFORMS=cpu; python3 convert.py; export JAX_PLATFORMS=tpu; {TRAIN} steps=5"))
    assert "export JAX_PLATFORMS=cpu; python3 convert.py" in recipe.keys["command"][-1]
    assert "gives JAX_PLATFORMS different values" in recipe.warnings


def test_a_program_after_the_trainer_gets_what_is_exported_for_it(imported):
    recipe = imported(xpk(f"{TRAIN} steps=5; export MODE=full; python3 evaluate.py"))
    assert recipe.keys["after"] == ["export MODE=full\npython3 evaluate.py"]
    assert imported(xpk(f"{TRAIN} steps=5; cd /out; tar cf all.tar .")).keys["after"] == ["cd /out\ntar cf all.tar ."]


def test_flags_that_build_on_the_images_own_get_a_warning(imported):
    command = rf"export LIBTPU_INIT_ARGS=\"\$LIBTPU_INIT_ARGS --xla_tpu_rwb_fusion=false\"; {TRAIN} steps=5"
    assert "builds on the image's own LIBTPU_INIT_ARGS" in imported(xpk(command)).warnings
    assert imported(xpk(command, "--env LIBTPU_INIT_ARGS=--xla_tpu_a=1")).warnings == ""


def test_the_next_command_for_this_machine_has_nothing_to_fill_in(imported):
    recipe = imported(SCRIPT.replace("tpu7x-4x4x4", "cpu-1x1").replace("export LIBTPU_INIT_ARGS='${FLAGS}' &&", ""))
    assert {"image", "output_dir"} <= recipe.missing.keys()
    assert recipe.result["next_command"] == "slicebench run imported.yaml"


def test_it_says_how_to_name_a_cluster_if_the_launch_has_none(cli):
    (cli.folder / "run.sh").write_text(SCRIPT)
    assert "kubectl config get-contexts" in cli("import", "run.sh").stderr
    assert "kubectl" not in cli("import", "run.sh", "--var=CLUSTER=my-gke").stderr


def test_a_dockerfile_is_not_taken_for_a_command(cli):
    (cli.folder / "Dockerfile").write_text(f"FROM python:3.12\nENV XLA_FLAGS=--a=1\nCMD {TRAIN}\n")
    assert "--xla-flags-file" in cli("import", "Dockerfile", status=2).stderr


def test_maxtext_in_another_folder_stays_a_command_and_a_warning_says_why(imported):
    recipe = imported(xpk("python3 /deps/src/MaxText/train.py /deps/src/MaxText/configs/base.yml steps=5"))
    assert recipe.keys["trainer"] == "command"
    assert "by a path in another folder" in recipe.warnings

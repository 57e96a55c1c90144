"""Flags that a command sets itself. Each JobSet's command is really run, in an "image" that has flags of its own."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from tests.support.manifests import trainer_argv, trainer_env

IMAGES_FLAG = "--xla_of_the_image=1"
OWN = "--xla_a=1 --xla_b=2"
EDITS = ("--remove-xla-flag=xla_a", "--add-xla-flag=--xla_b=3", "--add-xla-flag=--xla_c=it's")


@pytest.fixture(autouse=True)
def _trainer(cli):
    Path("train").write_text('#!/usr/bin/awk -f\nBEGIN { print ENVIRON["XLA_FLAGS"] }\n')
    Path("train").chmod(0o755)


def recipe_of(cli, command, **keys):
    argv = ["bash", "-c", command] if isinstance(command, str) else command
    return cli.recipe(command=argv, **{"image": "example.com/own:1", "repeats": 1, **keys})


def arriving(cli, *args):
    """Return the flags that the trainer gets in each JobSet."""
    found = []
    for jobset in cli.json(*args, "--dry-run")["items"]:
        env = {"PATH": os.environ["PATH"], "XLA_FLAGS": IMAGES_FLAG}
        env |= {name: value.replace("$$", "$") for name, value in trainer_env(jobset).items() if isinstance(value, str)}
        done = subprocess.run(trainer_argv(jobset), env=env, capture_output=True, text=True, check=True)
        found.append(" ".join(done.stdout.splitlines()[-1].split()))
    return sorted(found)


@pytest.mark.parametrize(
    "command",
    [
        f"export XLA_FLAGS='{OWN}' && ./train",
        ["sh", "-c", f'export XLA_FLAGS="{OWN}"; exec ./train'],
        ["/bin/bash", "-euo", "pipefail", "-c", f"XLA_FLAGS='{OWN}' ./train | cat"],
        ["bash", "--noprofile", "-lc", f"declare -x XLA_FLAGS='{OWN}'; ./train"],
        f"export XLA_FLAGS='{OWN}' && \\\n  ./train \\\n",
        ["env", "A=1", f"XLA_FLAGS={OWN}", "./train"],
        ["timeout", "60", "env", "-u", "XLA_FLAGS", "bash", "-c", f"env XLA_FLAGS='{OWN}' ./train"],
        f'export XLA_FLAGS="$XLA_FLAGS {OWN}"; ./train',
        f'export XLA_FLAGS="${{XLA_FLAGS:+$XLA_FLAGS }}{OWN}"; ./train',
        f'export XLA_FLAGS=${{XLA_FLAGS:-"{OWN}"}}; ./train',
        f': "${{XLA_FLAGS:={OWN}}}"; export XLA_FLAGS; ./train',
        "export XLA_FLAGS=--xla_a=1; mkdir -p out; XLA_FLAGS+=' --xla_b=2'; ./train",
        f"export XLA_FLAGS=--xla_old=1; unset XLA_FLAGS; export 'XLA_FLAGS={OWN}'; ./train",
        'B=2; F="--xla_a=$((B / 2))"; F="$F --xla_b=${B}"; export XLA_FLAGS=$F; ./train',
        'F=(--xla_a=1); F+=("--xla_b=${B:-2}"); export XLA_FLAGS="${F[*]}"; ./train',
        'export XLA_FLAGS="$FROM_THE_RECIPE"; ./train',
        f"""cd . && sh -c 'bash -c "export XLA_FLAGS=\\"{OWN}\\"; ./train"'""",
        f'if [ -z "$XLA_FLAGS" ]; then export XLA_FLAGS="{OWN}"; fi; ./train',
        f"flags() {{ export XLA_FLAGS='{OWN}'; }}; cd . || exit; flags; (./train 2>&1)",
        f"set -a; XLA_FLAGS='{OWN}'; for i in 1 2; do ./train; done # é",
    ],
)
def test_every_edit_reaches_the_process_and_the_image_reaches_neither_side(cli, command):
    recipe = recipe_of(cli, command, env={"FROM_THE_RECIPE": OWN})
    assert arriving(cli, "run", recipe, "--ab", *EDITS) == [OWN, "--xla_b=3 --xla_c=it's"]


@pytest.mark.parametrize("command", ["unset XLA_FLAGS; ./train", "./train", ["./train"]])
def test_a_side_with_no_flags_gets_none(cli, command):
    assert arriving(cli, "run", recipe_of(cli, command), "--ab", "--add-xla-flag=--xla_c=1") == ["", "--xla_c=1"]


def test_the_recipes_edits_win_over_the_command(cli):
    matrix = {"xla_flags": {"plain": {}, "changed": {"add": "--xla_a=5"}, "none": {"remove": "xla_*"}}}
    recipe = recipe_of(cli, f'export XLA_FLAGS="${{XLA_FLAGS:-{OWN}}}"; ./train', matrix=matrix)
    assert arriving(cli, "run", recipe) == ["", OWN, "--xla_a=5 --xla_b=2"]


def test_an_ablation_leaves_out_the_commands_flags(cli):
    recipe = recipe_of(cli, f'export XLA_FLAGS="$XLA_FLAGS {OWN}"; ./train')
    assert arriving(cli, "flags", "ablate", recipe) == ["--xla_a=1", OWN, "--xla_b=2"]


@pytest.mark.parametrize("flags", [f"$XLA_FLAGS {OWN}", "$XLA_FLAGS $(echo --xla_a=1) --xla_b=2"])
def test_with_no_edits_a_command_runs_as_it_was_written(cli, flags):
    recipe = recipe_of(cli, f'export XLA_FLAGS="{flags}"; ./train')
    assert arriving(cli, "run", recipe) == [f"{IMAGES_FLAG} {OWN}"]
    assert "replaces" not in cli("run", recipe, "--dry-run").stderr


def test_the_run_says_once_that_it_replaces_the_images_flags(cli):
    said = cli("run", recipe_of(cli, ["./train"]), "--dry-run", "--ab", "--add-xla-flag=--xla_c=1").stderr
    assert said.count("sets XLA_FLAGS, which replaces any value that the image sets") == 1


def test_empty_text_in_env_clears_the_images_flags(cli):
    assert arriving(cli, "run", recipe_of(cli, ["./train"], env={"XLA_FLAGS": ""})) == [""]


@pytest.mark.parametrize(
    "command",
    [
        'export XLA_FLAGS="$(cat flags)"; ./train',
        'export XLA_FLAGS="$XLA_FLAGS $MORE"; ./train',
        "export XLA_FLAGS=--xla_dump_to=$OUT; ./train",
        f"[ -e x ] && export XLA_FLAGS='{OWN}'; ./train",
        f"./probe || export XLA_FLAGS='{OWN}'; ./train",
        'if [ "${FAST:-0}" = 1 ]; then export XLA_FLAGS=--xla_a=1; fi; ./train',
        "case $A in a) export XLA_FLAGS=--xla_a=1;; esac; ./train",
        "for f in $ALL; do export XLA_FLAGS+=$f; done; ./train",
        "XLA_FLAGS=--xla_a=1 ./train; XLA_FLAGS=--xla_b=1 ./train",
        "read XLA_FLAGS < flags; export XLA_FLAGS; ./train",
        "eval 'export XLA_FLAGS=--xla_a=1'; ./train",
        "bash <<EOF\nexport XLA_FLAGS=--xla_a=1\n./train\nEOF",
        'bash -c "export XLA_FLAGS=--xla_a=1; ./train $HOME"',
        "export XLA_FLAGS='--xla_a=1--xla_b=2'; ./train",
        "export XLA_FLAGS='--xla_a=1; ./train",
        ["env", "-i", "./train"],
        ["mpirun", "-x", "XLA_FLAGS=--xla_a=1", "./train"],
        ["python3", "-c", "import os; os.environ['XLA_FLAGS'] = '--xla_a=1'"],
    ],
)
def test_an_edit_that_might_not_arrive_is_refused(cli, command):
    recipe = recipe_of(cli, command)
    said = cli.refusal("run", recipe, "--dry-run", "--ab", "--add-xla-flag=--xla_c=1")
    assert "would shadow" in said
    assert "`env.XLA_FLAGS`" in said
    assert len(cli.json("run", recipe, "--dry-run")["items"]) == 1


def test_flags_can_be_added_beside_one_whose_value_is_unknown(cli):
    recipe = recipe_of(cli, 'export XLA_FLAGS="$XLA_FLAGS --xla_dump_to=/tmp/$(echo a)"; ./train')
    found = arriving(cli, "run", recipe, "--ab", "--add-xla-flag=--xla_c=1")
    assert found == ["--xla_c=1 --xla_dump_to=/tmp/a", "--xla_dump_to=/tmp/a"]


SCRIPT_CALLS = [["bash", "bin/run.sh"], ["./bin/run"], "cd bin && . ./flags.sh && ../train", "nice sh bin/run.sh"]


def write_scripts(flags):
    Path("bin").mkdir()
    Path("bin/flags.sh").write_text(f'export XLA_FLAGS="{flags}"\n')
    for name in ("bin/run.sh", "bin/run"):
        Path(name).write_text('#!/bin/sh\nset -e\n. "$(dirname "$0")/flags.sh"\n./train "$@"\n')
        Path(name).chmod(0o755)


@pytest.mark.parametrize("command", SCRIPT_CALLS)
def test_a_script_that_overwrites_the_flags_is_named(cli, command):
    write_scripts(OWN)
    said = cli.refusal("run", recipe_of(cli, command), "--dry-run", "--add-xla-flag=--xla_c=1")
    assert "bin/flags.sh sets XLA_FLAGS" in said


@pytest.mark.parametrize("command", SCRIPT_CALLS)
def test_a_script_that_sets_a_default_takes_any_edit(cli, command):
    write_scripts(f"${{XLA_FLAGS-{OWN}}}")
    assert arriving(cli, "run", recipe_of(cli, command), "--ab", *EDITS) == [OWN, "--xla_b=3 --xla_c=it's"]


def test_a_script_that_appends_takes_only_new_flags(cli):
    write_scripts(f"$XLA_FLAGS {OWN}")
    recipe = recipe_of(cli, ["bash", "bin/run.sh"], repeats=2, tune={"flags": {"xla_a": [1, 2]}, "use_compiler": False})
    (found, _) = arriving(cli, "run", recipe, "--add-xla-flag=--xla_c=1")
    assert set(found.split()) == {*OWN.split(), "--xla_c=1"}
    for args in (["run", "--remove-xla-flag=xla_a"], ["run", "--add-xla-flag=--xla_a=2"]):
        assert "would shadow" in cli.refusal(*args, recipe, "--dry-run")
    for experiment in ("ablate", "bisect", "tune"):
        assert "would shadow" in cli.refusal("flags", experiment, recipe, "--dry-run")


@pytest.mark.parametrize(
    "guard", ['if [ -z "$KEY" ]; then exit 1; fi', '[ -n "$KEY" ] || exit', '[ -z "$KEY" ] && exit']
)
def test_a_guard_does_not_hide_the_rest_of_a_script(cli, guard):
    Path("run.sh").write_text(f"A=1 KEY=${{KEY:-}}\n{guard}\nexport XLA_FLAGS=--xla_a=1\n./train\n")
    recipe = recipe_of(cli, ["bash", "run.sh"])
    assert "run.sh sets XLA_FLAGS" in cli.refusal("run", recipe, "--dry-run", "--add-xla-flag=--xla_c=1")


def test_a_script_is_read_from_the_source(cli):
    Path("code").mkdir()
    Path("code/run.sh").write_text(f"export XLA_FLAGS='{OWN}'\n./train\n")
    (variant,) = cli.json("flags", "explain", recipe_of(cli, ["bash", "run.sh"], source="code"))["variants"]
    assert [(flag["text"], flag["origin"]) for flag in variant["flags"]] == [
        ("--xla_a=1", "the command's run.sh"),
        ("--xla_b=2", "the command's run.sh"),
    ]


def test_a_script_that_calls_itself_is_followed_only_so_far(cli):
    Path("run.sh").write_text("bash run.sh; bash run.sh\nexport XLA_FLAGS=--xla_a=1\n./train\n")
    assert "XLA_FLAGS" in cli.refusal("run", recipe_of(cli, ["bash", "run.sh"]), "--dry-run", "--add-xla-flag=--xla_c")


@pytest.mark.parametrize(
    ("command", "words"),
    [(["bash", "/app/run.sh"], "/app/run.sh is not here"), (["python3", "t.py"], "t.py sets XLA_FLAGS in os.environ")],
)
def test_code_that_cannot_be_followed_is_pointed_out(cli, command, words):
    Path("t.py").write_text('import os\nos.environ["XLA_FLAGS"] = "--xla_a=1"\n')
    recipe = recipe_of(cli, command)
    assert words in cli("run", recipe, "--dry-run", "--add-xla-flag=--xla_c=1").stderr
    assert words not in cli("run", recipe, "--dry-run").stderr


FILES = {
    "vars.env": "XLA_FLAGS={flags}",
    "env.sh": "export XLA_FLAGS={flags}",
    "launch": "#!/bin/sh\nexport XLA_FLAGS={flags}\n./train",
    "bin/outer": '#!/bin/sh\n. "$(dirname "$0")/inner"\n./train',
    "bin/inner": "XLA_FLAGS={flags}",
    "Makefile": "train:\n\tXLA_FLAGS={flags} ./train",
    "sub/Makefile": "export XLA_FLAGS := {flags}",
    "job.yaml": "env:\n  XLA_FLAGS: {flags}",
    "lau.py": "os.environ['XLA_FLAGS'] = '{flags}'",
    "src/pkg/__main__.py": "os.environ.update(XLA_FLAGS='{flags}')",
    "spawn": "#!/usr/bin/env python3\nrun(argv, env={{**os.environ, 'XLA_FLAGS': '{flags}'}})",
}
NAMING_A_FILE = [
    (["stdbuf", "-oL", "./launch"], "launch"),
    (["torchrun", "--no-python", "launch"], "launch"),
    (["su", "-c", "nice ./launch --fast"], "launch"),
    (["numactl", "-l", "bin/outer"], "bin/inner"),
    ("cd bin && timeout 60 ../launch", "launch"),
    ('mpirun "$HERE/launch"', "launch"),
    ("bash < launch", "launch"),
    ("<launch sh -s", "launch"),
    ("cat launch | bash", "launch"),
    ("bash <<EOF\n. ./env.sh\n./train\nEOF", "env.sh"),
    ("BASH_ENV=env.sh bash -c ./train", "env.sh"),
    (["uv", "run", "--env-file=vars.env", "./train"], "vars.env"),
    (["launcher", "--config", "job.yaml"], "job.yaml"),
    (["make", "-s", "train"], "Makefile"),
    (["make", "-C", "sub"], "sub/Makefile"),
    (["python3", "-m", "lau"], "lau.py"),
    (["python3", "-um", "pkg"], "src/pkg/__main__.py"),
    (["./spawn"], "spawn"),
    (["find", ".", "-name", "launch", "-exec", "{}", ";"], "launch"),
    ("PATH=$PWD/bin:$PATH outer", "bin/inner"),
    ("cd bin; PYTHONPATH=.. python3 -m lau", "lau.py"),
    ("export BASH_ENV=$PWD/env.sh; bash -c ./train", "env.sh"),
    (["env", "-C", "sub", "make"], "sub/Makefile"),
]
EXPORTING_A_FILE = [
    ("export $(cat vars.env | xargs); ./train", "vars.env"),
    ("export $(< vars.env); ./train", "vars.env"),
    ("env $(cat vars.env) ./train", "vars.env"),
    ('eval "$(cat env.sh)"; ./train', "env.sh"),
    ('while read -r line; do export "$line"; done < vars.env; ./train', "vars.env"),
]


def write_files(variable="XLA_FLAGS"):
    for name, text in FILES.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text.format(flags="--xla_a=1").replace("XLA_FLAGS", variable) + "\n")


def said_of_an_edit(cli, command, **keys):
    return cli("run", recipe_of(cli, command, **keys), "--dry-run", "--ab", "--add-xla-flag=--xla_c=1").stderr


@pytest.mark.parametrize(("command", "file"), NAMING_A_FILE + EXPORTING_A_FILE)
def test_a_named_file_that_sets_the_variable_is_pointed_out_if_there_are_edits(cli, command, file):
    write_files()
    assert f"Warning: {file} sets XLA_FLAGS" in said_of_an_edit(cli, command)
    recipe = recipe_of(cli, command)
    assert "XLA_FLAGS" not in cli("run", recipe, "--dry-run").output


@pytest.mark.parametrize("command", ["./train", ["nice", "train"]])
def test_a_file_that_the_recipes_env_names_is_searched(cli, command):
    write_files()
    assert "env.sh sets XLA_FLAGS" in said_of_an_edit(cli, command, env={"BASH_ENV": "env.sh"})


@pytest.mark.parametrize("command", [command for command, _ in NAMING_A_FILE])
def test_a_named_file_that_sets_another_variable_gets_no_warning(cli, command):
    write_files("MY_XLA_FLAGS")
    assert "Warning" not in said_of_an_edit(cli, command)


@pytest.mark.parametrize(
    ("command", "text"),
    [
        ("export $(./settings); ./train", "$(./settings)"),
        ('declare -x "$NAME=1"; ./train', "$NAME=1"),
        ("env A=1 $MORE ./train", "$MORE"),
        ('eval "$(./settings)"; ./train', "$(./settings)"),
        ('sh -c "cd .; $JOB"', "$JOB"),
        ('./settings | sed s/a/b/ > job; bash -c "$(cat job)"', "$(cat job)"),
        ("echo 'export XLA_FLAGS=--xla_a=1; ./train' | bash", "a shell's standard input"),
        ("bash < /app/job", "a shell's standard input"),
        ("gsutil cat gs://bucket/job | bash -s -- --fast", "a shell's standard input"),
    ],
)
def test_unknown_text_that_is_exported_or_run_is_pointed_out_if_there_are_edits(cli, command, text):
    assert f"exports or runs {text}, which" in said_of_an_edit(cli, command)
    assert "Warning" not in cli("run", recipe_of(cli, command), "--dry-run").stderr


@pytest.mark.parametrize(
    "command",
    [
        "cp env.sh launch /tmp; echo see vars.env; ./train > job.yaml",
        'export OUT=$(pwd) "TAG=$USER"; env A=$B "$HERE/train"',
        'eval "./train $ARGS"; $PYTHON reads.py',
        "bash <<EOF\n./train\nEOF",
        ["nice", "./reads"],
        ["python3", "-m", "reads"],
    ],
)
def test_a_command_that_leaves_the_variable_alone_gets_no_warning(cli, command):
    write_files()
    Path("reads").write_text(
        '#!/bin/sh\n# export XLA_FLAGS=--xla_a=1, as in env.sh\necho "XLA_FLAGS=${XLA_FLAGS:-none}"\n'
        'export XLA_FLAGS="$XLA_FLAGS"\n[ "$XLA_FLAGS" = "" ] || ./train\n'
    )
    Path("reads.py").write_text(
        '"""Start this with launch."""\n# os.environ["XLA_FLAGS"] = ""\nprint(f"XLA_FLAGS={flags}")\n'
        'log({"XLA_FLAGS": os.environ.get("XLA_FLAGS", "")})\n'
    )
    assert "Warning" not in said_of_an_edit(cli, command)


def test_check_refuses_a_made_up_flag_that_the_command_exports(cli):
    recipe = cli.recipe(command=["bash", "-c", "export XLA_FLAGS=--xla_made_up=1 && ./train"])
    assert "--xla_made_up=1, set by the command" in cli("check", recipe, status=1).output


STEPS = 'echo "got [${XLA_FLAGS-unset}]" >> seen; for i in 0 1 2 3; do echo "step=$i seconds=1"; done'
MEASURED = {"step_pattern": r"step=(?P<step>\d+) seconds=(?P<seconds>\S+)"}


def test_a_bisection_finds_a_flag_of_the_command(cli):
    command = f'export XLA_FLAGS="{OWN}"; {STEPS}; case $XLA_FLAGS in *xla_b*) exit 1;; esac'
    recipe = cli.recipe(command=["bash", "-c", command], **MEASURED)
    assert "--xla_b=2, set by the command" in cli("flags", "bisect", recipe).output
    assert "got []" in Path("seen").read_text().splitlines()


def test_a_tuning_sets_the_variable_for_its_baseline_too(cli):
    tune = {"on_off": ["--xla_c=1"], "use_compiler": False}
    cli("flags", "tune", cli.recipe(command=["bash", "-c", STEPS], repeats=2, tune=tune, **MEASURED))
    assert set(Path("seen").read_text().splitlines()) == {"got []", "got [--xla_c=1]"}


@pytest.mark.parametrize(
    ("export", "edits", "stored_format"),
    [("", ["--ab", EDITS[1]], 1), (f"export XLA_FLAGS='{OWN}';", [], 1), (f"export XLA_FLAGS='{OWN}';", EDITS, 2)],
)
def test_only_a_rewritten_command_needs_the_newer_store_format(cli, export, edits, stored_format):
    cli("run", cli.recipe(command=["bash", "-c", export + STEPS], repeats=1, **MEASURED), "--run-id=r1", *edits)
    assert json.loads(Path("store/runs/r1/run.json").read_text())["format"] == stored_format

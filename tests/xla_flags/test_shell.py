"""Shell text in pasted flags. Where it is resolved, real bash must give the same."""

import subprocess

import pytest

from xla_flags import FlagError, parse_flags


def texts(text):
    return [flag.text for flag in parse_flags(text)]


@pytest.mark.parametrize(
    "script",
    [
        'export XLA_FLAGS=${XLA_FLAGS:-"--a=1 --b=2"}',
        'export XLA_FLAGS="${XLA_FLAGS:---a=1 --b=${B-2}}"',
        ': "${XLA_FLAGS:=--a=1}"\nexport XLA_FLAGS="${XLA_FLAGS:+$XLA_FLAGS }--b=2"',
        'LIMIT=1024\nexport XLA_FLAGS="--a=$((LIMIT/3)) --b=$(( (2**4 + $LIMIT) * 2 % 7 )) --c=$((-7/2))"',
        'A="--a=1"\nB="--b=2"\nXLA_FLAGS="$A $B"',
        'flags="--a=1"\nflags="$flags \\\n  --b=2"\nexport XLA_FLAGS=$flags',
        'FLAGS=(\n  --a=1  # why\n  "--b=2"\n)\nFLAGS+=(--c=3)\nexport XLA_FLAGS="${FLAGS[@]}"',
        "B=b C=c\nexport XLA_FLAGS=--a=${B}x/$C/d",
        "B=--b=1\nXLA_FLAGS=$B\\ --c",
        "export OUT=/tmp/é && export XLA_FLAGS=--a='$OUT'\" --b=$OUT\"",
        'EMPTY=\ndeclare -x XLA_FLAGS="--a=${EMPTY:-1} --b=x${EMPTY-1}"',
        "XLA_FLAGS=$'--a=1\\n--b=2'",
        'declare -i N=2\nN+=2\nXLA_FLAGS="--a=$N --b=$((N+=1)) --c=$((N++)) --d=$N"',
    ],
)
def test_a_paste_gives_what_bash_would(script):
    done = subprocess.run(["bash", "-c", f'{script}\necho "$XLA_FLAGS"'], capture_output=True, text=True, check=True)
    assert texts(script) == done.stdout.split()


@pytest.mark.parametrize(
    "text",
    [
        "--a=${A:-1} --b=$(( 4 / 2 ))",
        "${XLA_FLAGS:---a=1 --b=2}",
        "$LIBTPU_INIT_ARGS --a=1 ${XLA_FLAGS} --b=2",
        "LIBTPU_INIT_ARGS=--a=1 --b=2",
        "XLA_FLAGS=--a=1 \\\n  --b=2\n",
        '"XLA_FLAGS=--a=1 --b=2"',
        "XLA_FLAGS='$XLA_FLAGS --a=1 --b=2'",
        "B=2\n--a=1\n--b=$B",
        'ENV XLA_FLAGS=""\nENV XLA_FLAGS="${XLA_FLAGS} --a=1 --b=2"',
        'ARG B=2\nENV XLA_FLAGS "--a=1 --b=$B"',
        "ENV XLA_FLAGS --a=1 \\\n  --b=2\n",
        'export XLA_FLAGS="--a=1 --b=2" && \\\n',
    ],
)
def test_bare_flags_and_dockerfiles_are_resolved_too(text):
    assert texts(text) == ["--a=1", "--b=2"]


def test_a_dockerfiles_line_with_no_equals_keeps_the_order_of_its_flags():
    assert texts('ENV XLA_FLAGS --a=1 --b=1\nENV XLA_FLAGS="$XLA_FLAGS --b=2"')[-1] == "--b=2"


@pytest.mark.parametrize("value", ["$((LIMIT/2))", "$(nproc)", "`nproc`", "${N%.*}", "$n", "$1", "$((1/0))"])
@pytest.mark.parametrize("way", ["file", "option", "recipe", "env"])
def test_what_cannot_be_resolved_is_pointed_out(cli, value, way):
    flag = f"--xla_a={value}"
    keys = {"recipe": {"xla_flags": {"add": flag}}, "env": {"env": {"XLA_FLAGS": flag}}}.get(way, {})
    file = cli.recipe(f'export XLA_FLAGS="{flag}"', file="flags.sh")
    options = {"file": ["--xla-flags-file", file], "option": [f"--add-xla-flag={flag}"]}.get(way, [])
    assert f"no shell expands {value}" in cli("run", cli.fake_recipe(**keys), "--dry-run", *options).stderr


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("--a=$(date +%s)", r"Only a shell could work out \$\(date \+%s\)"),
        ('export XLA_FLAGS="$(cat flags.txt)"', "Only a shell could work out"),
        ('export XLA_FLAGS="--a=1 $MORE"', r"\$MORE is a shell variable"),
        ('XLA_FLAGS=--a=1\nif [ -e x ]; then XLA_FLAGS+=" --b"; fi', "`if` is a command"),
        ('# ours\nexport XLA_FLAGS="--a=1', "line 2"),
        ("--a=" + "${A:-" * 2000 + "}" * 2000, "nested too deeply"),
    ],
    ids=range(6),
)
def test_shell_text_that_cannot_be_sent_on_is_refused(text, words):
    with pytest.raises(FlagError, match=words):
        parse_flags(text)


@pytest.mark.parametrize("expansion", ["${DIGITS}", "${DIGITS%x}", "${XLA_FLAGS[DIGITS]}"])
def test_a_position_with_thousands_of_digits_is_refused(expansion):
    script = f'XLA_FLAGS=--a=1\nXLA_FLAGS="--b=1 {expansion}"'.replace("DIGITS", "9" * 5000)
    with pytest.raises(FlagError, match="shell"):
        parse_flags(script)

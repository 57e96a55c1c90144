"""A script's values are those that real bash gives, or else they are named as not known."""

import subprocess

import pytest

from tests.importing.launches import TRAIN, xpk


def script_with(lines):
    return xpk(f"{TRAIN} steps=5 probe='<$V>'", before=lines)


@pytest.mark.parametrize(
    "lines",
    [
        'A=(a b c)\nA[0]=x\nA[3]=y\nA[1]+=z\nV="${A[*]}"',
        'A=(a b c)\nunset "A[2]"\nV=${A[2]}${A[0]}',
        'A=(a b)\nA=c\nA+=d\nV="${A[*]}"',
        'A=(a b)\nV=""\nfor it in "${A[@]}" c; do\n  V="$V-$it"\ndone',
        "V=7\n((V *= 2))\n((V++))\nlet V-=1 W=V+1\nV=$V$W",
        "declare -i V=7\nV+=2",
        "V=1\nif (( V > 2 )); then V=big; else V=small; fi",
        "N=2\n[ $N = 2 ] && V=yes || V=no",
        "V=1\nf() { local V=2; declare W=3; }\nW=4\nf\nV=$V$W",
        "f() { V=1; [ $V = 1 ] && return; V=2; }\nf",
        "f() { if [ 1 = 1 ]; then V=1; return 0; fi; V=2; }\nf",
        "is_big() { [ $1 -gt 8 ]; }\nV=small\nis_big 4 && V=big",
        'f() { shift; V="$1$*"; }\nf a b c',
        'f() { V="$10-$1k-$2_x-${10}"; V+=-$11; }\nf 5 b c d e f g h i j k',
        "set -- a b\nV=${2:-none}",
        "T=4x2x8\nIFS=x\nA=($T)\nIFS=,\nV=${A[1]}-${A[*]}\nunset IFS",
    ],
)
def test_a_value_is_that_of_bash(imported, lines):
    in_bash = subprocess.run(["bash", "-c", f'{lines}\nprintf "<%s>" "$V"'], capture_output=True, text=True, check=True)
    assert imported(script_with(lines)).keys["params"] == {"probe": in_bash.stdout}


@pytest.mark.parametrize(
    "lines",
    [
        "V=1\n((V |= 2, W = 1))",
        "V=1\ndeclare -n OTHER=V\nOTHER=2",
        "declare -u V=abc",
        'declare -A M=([a]=1)\nV="${M[*]}"',
        "A=(a b)\nA[$(nproc)]=c\nV=${A[0]}",
        "read -ra A < sizes\nV=${A[1]}",
        "f() { V=1; if [ -f done ]; then return; fi; V=2; }\nf",
        "V=1\n[ -f a ] || [ -f b ] && V=2",
        "f() { return 1; }\nV=1\nf && V=2",
    ],
)
def test_a_value_that_is_not_followed_is_missing_and_never_stale(imported, lines):
    recipe = imported(script_with(lines))
    assert "params" not in recipe.keys
    assert "params.probe" in recipe.keys["needs"]


def test_a_shift_moves_the_given_arguments(imported):
    recipe = imported(script_with("V=$1\nshift\nV+=${1:-none}"), "--var=1=a", "--var=2=b")
    assert (recipe.keys["params"], recipe.warnings) == ({"probe": "<ab>"}, "")

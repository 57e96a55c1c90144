import pytest

from xla_flags.compilers.flag_lists.queries import Query

NAMES = ["xla_cpu_ftz", "xla_dump_to", "xla_flags_reset"]


@pytest.mark.parametrize(
    "line",
    [
        "XLA_FLAGS=--xla_cpu_ftz=true --xla_dump_to=/tmp",
        'export XLA_FLAGS="$XLA_FLAGS --xla_cpu_ftz=true --xla_dump_to=/tmp"',
        "LIBTPU_INIT_ARGS+=' \\\n  --xla_cpu_ftz=true \\\n  --xla_dump_to=/tmp'",
        "XLA_CPU_FTZ=true xla_dump_to=/tmp",
    ],
)
def test_a_pasted_assignment_finds_each_of_its_flags(line):
    assert list(filter(Query([line]).matches, NAMES)) == NAMES[:2]

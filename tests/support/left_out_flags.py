"""Ask which flags of a recipe change its program, as an ablation does."""

from benchmarks.checks.programs import changes_of_program
from benchmarks.planning.plan import make_plan
from benchmarks.planning.request import Request
from benchmarks.spec.layers import Layer
from tests.support.heard import Heard
from xla_flags import Edit


def changes_without_each(flags, keys, libtpu=None):
    """Returns the answer for each flag, under the flag's text, and the messages."""
    [full] = make_plan(Request([Layer({**keys, "xla_flags": {"add": list(flags)}}, "test")])).variants
    others = [
        full.edited([Edit("remove", flag.removeprefix("--").partition("=")[0], "test")], name=flag) for flag in flags
    ]
    heard = Heard()
    return changes_of_program(full, others, libtpu, None, heard), heard.messages

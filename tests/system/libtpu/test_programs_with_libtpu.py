"""Which flags change the optimised HLO, by the real libtpu."""

import pytest

from tests.support.left_out_flags import changes_without_each
from tests.system.libtpu.test_maxtext_compile import TINY
from tests.system.maxtext.environment import LIBTPU_VERSION

# With this flag, only the code that is made from the HLO differs.
NO_BOUNDS_CHECK = "--xla_jf_bounds_check=false"
AT_RUN_TIME = "--xla_tpu_use_enhanced_launch_barrier=true"
VMEM_LIMIT = "--xla_tpu_scoped_vmem_limit_kib=98304"


@pytest.mark.parametrize("trainer", ["builtin", "maxtext"])
def test_only_a_flag_of_the_hlo_stage_changes_the_program(trainer, request):
    keys = {"trainer": trainer, "accelerator": "v6e-16"}
    if trainer == "maxtext":
        keys |= {"python": request.getfixturevalue("maxtext_python"), "params": TINY}

    changes, messages = changes_without_each([VMEM_LIMIT, NO_BOUNDS_CHECK, AT_RUN_TIME], keys, LIBTPU_VERSION)

    assert changes == {VMEM_LIMIT: True, NO_BOUNDS_CHECK: False, AT_RUN_TIME: False}, messages

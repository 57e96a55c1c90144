"""What the older MaxText that the published scripts name gave its models, and the catalogue does not.

The catalogue follows today's MaxText. A run of an old tag's own benchmark_runner showed what differs.
"""

from dataclasses import replace
from pathlib import Path

from benchmarks.cli.option_classes import option_layer
from benchmarks.listener import Listener
from benchmarks.planning.request import Request
from benchmarks.spec.files import read_text
from benchmarks.spec.variant import Variant

# MaxText took this flag out of ENABLE_SPARSECORE_OFFLOADING_BASE_FLAGS in its commit 5b2712d6c, of 2026-01-26.
_DROPPED_NAME = "2a886c8_chip_config_name"
_DROPPED_FLAG = f"--{_DROPPED_NAME}=megachip_tccontrol"
_ITS_NEIGHBOUR = "xla_sc_disable_megacore_partitioning"
"""This flag is still in that group, which is the bundle sparsecore_base."""
_FLAGS_LIBRARY = Path("benchmarks/xla_flags_library.py")


def with_the_checkouts_flag(request: Request, variant: Variant, listener: Listener) -> Request:
    """MaxText's runner takes its flags from the checkout that it is started in, so an old one has one flag more."""
    flags = variant.flags
    offloads = any(flag.bundle and flag.name == _ITS_NEIGHBOUR for flag in flags.flags)
    is_given = any(flag.name == _DROPPED_NAME for flag in flags.flags)
    # MaxText's models removed the flag under Pathways, and Ironwood came after them.
    if (
        is_given
        or not offloads
        or variant.settings.framework == "pathways"
        or variant.accelerator.generation == "tpu7x"
    ):
        return request
    if not _FLAGS_LIBRARY.is_file():
        listener.warn(
            f"until January 2026, and so at the tags tpu-recipes-v0.1.*, MaxText also gave this model {_DROPPED_FLAG}. "
            f"For an image of that time, add --add-xla-flag={_DROPPED_FLAG}."
        )
        return request
    if _DROPPED_FLAG not in read_text(_FLAGS_LIBRARY):
        return request
    listener.note(f"the model also gets {_DROPPED_FLAG}, as it does from this checkout's {_FLAGS_LIBRARY}.")
    layer = option_layer(str(_FLAGS_LIBRARY), "xla_flags.add", [_DROPPED_FLAG])
    return replace(request, layers=[*request.layers, layer])

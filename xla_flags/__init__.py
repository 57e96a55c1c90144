"""Handle compiler flags as data: parse and edit them, record who set each, and route it to its reader."""

from xla_flags.bundles import BUNDLES, Bundle, find_bundle
from xla_flags.edits import Edit, FlagSet, PlacedFlag, resolve
from xla_flags.errors import FlagError
from xla_flags.parsing import Flag, parse_flags
from xla_flags.routing import Target

__all__ = [
    "BUNDLES",
    "Bundle",
    "Edit",
    "Flag",
    "FlagError",
    "FlagSet",
    "PlacedFlag",
    "Target",
    "find_bundle",
    "parse_flags",
    "resolve",
]

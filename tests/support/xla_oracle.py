"""Asks a jaxlib about flags in the plainest way, with none of the code that lists them."""

import os
import re
import subprocess

_PRINT_OPTIONS = """
from jaxlib import xla_client
options = xla_client.CompileOptions()
options.executable_build_options.debug_options
print(options.SerializeAsString().hex())
"""
_LINE_OF_HELP = re.compile(r"^\t--(\w+)=(\S*) *\t(bool|int32|int64|float)\t", re.MULTILINE)


def parse(jaxlib, flags):
    """Returns the finished process. Its standard output is the options that the flags give."""
    variables = {**os.environ, "XLA_FLAGS": " ".join(flags), "PYTHONPATH": str(jaxlib.library.parents[1])}
    return subprocess.run([jaxlib.python, "-c", _PRINT_OPTIONS], env=variables, capture_output=True, text=True)


def assert_that_the_defaults_change_nothing(jaxlib, flags):
    stated = [f"--{flag['name']}={flag['default']}" for flag in flags if flag["default_kind"] == "value"]
    assert len(stated) > 150
    with_defaults = parse(jaxlib, stated)
    assert with_defaults.returncode == 0, with_defaults.stderr
    assert with_defaults.stdout == parse(jaxlib, []).stdout


def assert_that_the_help_agrees(jaxlib, flags):
    """XLA's help is cut short in newer versions, but it is a second source for the flags that it reaches."""
    by_name = {flag["name"]: flag for flag in flags}
    in_help = _LINE_OF_HELP.findall(parse(jaxlib, ["--help"]).stderr)
    assert len(in_help) > 40
    for name, default, value_type in in_help:
        flag = by_name[name]
        if flag["default_kind"] != "value" or flag["set_by_jax"]:
            continue
        assert flag["type"] == value_type.rstrip("3264"), name
        if value_type == "float":
            assert float(flag["default"]) == float(default), name
        else:
            assert flag["default"] == default, name

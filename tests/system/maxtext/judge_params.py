"""Run by MaxText's Python: which of the arguments on standard input MaxText refuses, each by itself."""

import json
import sys
from pathlib import Path

import pydantic
from maxtext.configs import pyconfig, types
from omegaconf import OmegaConf


def is_refused(argument):
    """Only the param's own rule counts. A second, wrong param keeps the checks of combinations from running."""
    name = argument.partition("=")[0].partition(".")[0]
    wrong_name = "scan_layers" if name == "log_config" else "log_config"
    values = OmegaConf.to_container(OmegaConf.from_cli([argument]), resolve=True)
    try:
        types.MaxTextConfig(**pyconfig._prepare_for_pydantic(values), **{wrong_name: "wrong"})
    except pydantic.ValidationError as error:
        return any(problem["loc"][0] == name for problem in error.errors())
    except ValueError:
        return True
    raise AssertionError(f"{wrong_name}=wrong was accepted")


Path(sys.argv[1]).write_text(json.dumps([argument for argument in json.load(sys.stdin) if is_refused(argument)]))

"""The base class of all that is stored or printed as JSON."""

from pydantic import BaseModel, ConfigDict


class Record(BaseModel):
    """Something that is stored."""

    model_config = ConfigDict(frozen=True, defer_build=True, ser_json_inf_nan="strings", use_attribute_docstrings=True)

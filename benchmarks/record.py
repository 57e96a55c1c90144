"""The base class of all that is stored or printed as JSON."""

from pydantic import BaseModel, ConfigDict


class Record(BaseModel):
    """A record cannot be changed. It ignores fields that it does not know, which a newer version may have written."""

    model_config = ConfigDict(frozen=True, defer_build=True, ser_json_inf_nan="strings")

"""The generated list of recipe keys is current and complete."""

import re

from benchmarks import Recipe
from docs.list_keys import PAGE, page_text


def test_the_list_of_keys_is_current():
    assert PAGE.read_text(encoding="utf-8") == page_text(), "Run `make keys`."


def test_the_list_has_every_key_of_the_schema():
    schema = Recipe.model_json_schema()
    paths = re.findall(r"^\| `([^`]+)` \|", page_text(), re.MULTILINE)
    assert {path for path in paths if "." not in path} == schema["properties"].keys()

    inner_names = set()
    for definition in schema["$defs"].values():
        inner_names |= definition.get("properties", {}).keys()
    assert {path.rpartition(".")[2] for path in paths if "." in path} == inner_names
    assert {"cluster.volumes[].pvc", "tune.flags.NAME.low", "maxtext.profile.steps"} <= set(paths)

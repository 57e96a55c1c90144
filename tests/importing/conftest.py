import pytest

from benchmarks.spec.yaml_text import parse_yaml


class Imported:
    """What `slicebench import` wrote and said."""

    def __init__(self, cli, result):
        self.cli = cli
        self.text = (cli.folder / "imported.yaml").read_text()
        self.keys = parse_yaml(self.text, "imported.yaml").data
        self.notes = "\n".join(result["notes"])
        self.warnings = "\n".join(result["warnings"])
        self.missing = {item["key"]: item["variables"] for item in result["missing"]}
        self.result = result

    def jobset(self, *options):
        return self.cli.json("run", "imported.yaml", "--dry-run", *options)["items"][0]


@pytest.fixture
def imported(cli):
    def import_it(text, *options, **variables):
        (cli.folder / "launch").write_bytes(text if isinstance(text, bytes) else text.encode())
        assignments = [f"--var={name}={value}" for name, value in variables.items()]
        return Imported(cli, cli.json("import", "launch", "-o", "imported.yaml", "--force", *assignments, *options))

    return import_it

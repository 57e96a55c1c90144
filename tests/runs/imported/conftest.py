from pathlib import Path

import pytest

from tests.support.saved_logs import RECIPE


class Importer:
    """Writes files and a recipe, and imports them through the real command line."""

    def __init__(self, cli):
        self.cli = cli
        self.recipe()

    def recipe(self, **keys):
        return self.cli.recipe(**{**RECIPE, **keys})

    def write(self, name, content):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return name

    def files(self, *contents):
        return [self.write(f"{number}.log", content) for number, content in enumerate(contents)]

    def json(self, *args, status=0):
        return self.cli.json("import-logs", "recipe.yaml", *args, status=status)

    def said(self, *args):
        return self.cli("import-logs", "recipe.yaml", *args).stderr

    def refusal(self, *args):
        message = self.cli.refusal("import-logs", "recipe.yaml", *args)
        assert self.cli.json("list")["runs"] == []
        return message

    def variant(self, *contents, options=(), status=0):
        [variant] = self.json(*self.files(*contents), *options, status=status)["variants"]
        return variant

    def trials(self, *contents, options=(), status=0):
        return self.variant(*contents, options=options, status=status)["trials"]


@pytest.fixture
def importer(cli):
    return Importer(cli)

"""The folder that `slicebench index` writes. It remembers its pages, so as to redo few and to remove only its own."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path

from pydantic import Field, ValidationError

from benchmarks.errors import InputError
from benchmarks.record import Record
from runner.names import digest, slug

INDEX = "index.html"
_CONTENTS = "slicebench-index.json"
_OUR_PAGE = re.compile(r"(reports|histories)/\w[\w.-]*\.html", re.ASCII)
_LONGEST_NAME = 60


class Page(Record):
    """What the index needs of a page that is written already."""

    fingerprint: str
    """A digest of all that the page was made from."""
    answer: str
    ok: bool
    has_regressed: bool = False


class _Contents(Record):
    pages: dict[str, Page] = Field(default_factory=dict)


def report_file(run_id: str) -> str:
    """Return the path of a run's report within the folder."""
    if run_id == run_id.lower():
        return f"reports/{run_id}.html"
    return f"reports/{run_id}-{digest(run_id)}.html"  # Some file systems take A and a for one name.


def history_file(recipe: str) -> str:
    """Return the path of a recipe's page within the folder. A recipe's name may be any text, such as `../a/b`."""
    name = slug(recipe)[:_LONGEST_NAME]
    if name != recipe:
        name = f"{name}_{digest(recipe)}"
    return f"histories/{name}.html"


class IndexFolder:
    def __init__(self, place: str) -> None:
        if "://" in place:
            raise InputError(f"--output {place}: give a folder, and then copy it with `gcloud storage rsync`.")
        self.path = Path(place).expanduser()
        self.written = 0
        self._wanted: set[str] = set()
        with self._errors_as_input_errors():
            self.path.mkdir(parents=True, exist_ok=True)
            self._pages = self._read_contents()
        self.save()

    def unchanged(self, file: str, fingerprint: str) -> Page | None:
        """Return the page and keep it, if it is there and was made from the same things."""
        page = self._pages.get(file)
        if page is None or page.fingerprint != fingerprint or not (self.path / file).is_file():
            return None
        self._wanted.add(file)
        return page

    def add(self, file: str, page: Page, html: str) -> None:
        self.write(file, html)
        self._pages[file] = page
        self._wanted.add(file)
        self.written += 1

    def remove_other_pages(self) -> int:
        """Remove the pages of earlier calls that were neither kept nor added, and return their number."""
        stale = self._pages.keys() - self._wanted
        with self._errors_as_input_errors():
            for file in stale:
                (self.path / file).unlink(missing_ok=True)
                del self._pages[file]
        return len(stale)

    def save(self) -> None:
        self.write(_CONTENTS, _Contents(pages=self._pages).model_dump_json())

    def write(self, file: str, text: str) -> None:
        """Write a file whole or not at all, since someone may be reading the folder."""
        path = self.path / file
        draft = path.with_name(f".{path.name}.draft")
        with self._errors_as_input_errors():
            path.parent.mkdir(exist_ok=True)
            draft.write_text(text, encoding="utf-8")
            draft.replace(path)

    def _read_contents(self) -> dict[str, Page]:
        try:
            contents = _Contents.model_validate_json((self.path / _CONTENTS).read_bytes())
        except ValidationError:
            return {}
        except FileNotFoundError:
            if (self.path / INDEX).exists():
                raise InputError(
                    f"{self.path / INDEX} is not a page that slicebench wrote. Give another --output, or remove it."
                ) from None
            return {}
        return {file: page for file, page in contents.pages.items() if _OUR_PAGE.fullmatch(file)}

    @contextlib.contextmanager
    def _errors_as_input_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise InputError(f"Cannot write {error.filename or self.path}: {error.strerror}.") from None

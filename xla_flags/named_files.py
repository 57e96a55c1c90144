"""Search the files that a command names for a flag variable, where the command cannot be followed into them.

Any program may run or load a file that it is given. So this asks only whether a file is named, and not how it is used.
"""

import posixpath
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

FileReader = Callable[[PurePosixPath], str | None]
"""It returns the text of a file, or None if that cannot be read."""

_MOST_NAMES_IN_A_FILE = 500
_MOST_FILES = 50
_MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
_NAME = re.compile(r"[\w./+-]+")
_UNKNOWN_FOLDER = re.compile(r"""(\$\w+|[})])["']?/""")
_MODULE = re.compile(r"(?<!\S)-[A-Za-z]*?m\s*(\w+(?:\.\w+)*)")
_COMMENT = re.compile(r"(?<!\S)#(?!!).*")
_ONLY_PRINTS = re.compile(r"^[ \t]*@?(echo|printf)\b[^;&|>\n]*(>&2)?$", re.MULTILINE)


class Mention(NamedTuple):
    """These words may name files, which are looked for in the folder."""

    words: Sequence[str]
    folder: PurePosixPath


class NamedFile(NamedTuple):
    path: str
    text: str

    @property
    def is_python(self) -> bool:
        return self.path.endswith(".py") or bool(re.match(r"#!.*python", self.text))

    @property
    def code(self) -> str:
        """This is the text without its comments, and without the lines that only print."""
        return _ONLY_PRINTS.sub("", _COMMENT.sub("", self.text))

    def sets(self, variable: str) -> bool:
        if variable not in self.text:
            return False
        patterns = _settings_in_python(variable) if self.is_python else _settings_in_text(variable)
        return bool(re.search("|".join(patterns), self.code))

    def overwrites(self, variable: str) -> bool:
        """Return whether it sets the variable, and shows no sign of keeping the earlier value."""
        quoted = rf"""["']{variable}["']"""
        reads = [rf"\$[({{]?{variable}\b", rf"{variable}\W{{0,3}}[+?]=", rf"(get|getenv|setdefault)\(\s*{quoted}"]
        reads.append(rf"=.*environ\[{quoted}\]")
        return self.sets(variable) and not re.search("|".join(reads), self.code)


def mentions_of(argv: Sequence[str], env: Mapping[str, str], folder: PurePosixPath) -> Iterator[Mention]:
    """Yield the words by which a program may be told of a file. Its variables count, since BASH_ENV names a script."""
    yield Mention(argv, folder)
    yield Mention(list(env.values()), folder)
    for searched in _names_in(env.get("PATH", "")):
        yield Mention([word for word in argv if "/" not in word], folder / searched)
    for searched in _names_in(env.get("PYTHONPATH", "")):
        yield Mention([f"-m {module}" for module in _MODULE.findall(" ".join(argv))], folder / searched)


def named_files(mentions: Iterable[Mention], read_file: FileReader, followed: Iterable[str] = ()) -> list[NamedFile]:
    """Return the files that are named, and those that they name in turn, except for the scripts that were followed."""
    seen = {posixpath.normpath(path) for path in followed}
    # A script often names the files beside it, by way of a folder that only running it would tell.
    script_folders = sorted({PurePosixPath(path).parent for path in seen})
    files: list[NamedFile] = []
    searched = set()
    waiting = deque(mentions)
    while waiting and len(files) < _MOST_FILES:
        words, folder = waiting.popleft()
        if (tuple(words), folder) in searched:
            continue
        searched.add((tuple(words), folder))
        for name in dict.fromkeys(_possible_names(words)):
            file = _find(name, [folder, *script_folders], read_file)
            if not file or file.path in seen:
                continue
            seen.add(file.path)
            files.append(file)
            if not file.is_python:
                its_names = _names_in(file.code)[:_MOST_NAMES_IN_A_FILE]
                waiting.append(Mention(its_names, folder))
                waiting.append(Mention(its_names, PurePosixPath(file.path).parent))
    return files


def _names_in(text: str) -> list[str]:
    return _NAME.findall(_UNKNOWN_FOLDER.sub(" ", text))


def _possible_names(words: Sequence[str]) -> Iterator[str]:
    """Yield each word and its parts, and the files that `-m MODULE` and `make` stand for."""
    text = " ".join(words)
    names = _names_in(text)
    yield from words
    yield from names
    for module in _MODULE.findall(text):
        for root in (".", "src"):
            path = PurePosixPath(root, *module.split("."))
            yield from (f"{path}.py", f"{path}/__main__.py", f"{path}/__init__.py")
            yield from (f"{package}/__init__.py" for package in path.parents[:-1])
    if any(posixpath.basename(name) in ("make", "gmake") for name in names):
        for folder in (".", *names):  # One of the names may be the folder of `make -C`.
            yield from (f"{folder}/{makefile}" for makefile in _MAKEFILES)


def _find(name: str, folders: Sequence[PurePosixPath], read_file: FileReader) -> NamedFile | None:
    for folder in dict.fromkeys(folders):
        text = read_file(folder / name)
        if text is not None and "\0" not in text:  # A compiled program is not searched.
            return NamedFile(posixpath.normpath(folder / name), text)
    return None


def _settings_in_text(variable: str) -> list[str]:
    """Return the patterns for scripts, makefiles, and files of settings."""
    not_itself = rf"""(?!["']?\$+[{{(]?{variable}[}})]?["']?[ \t]*(?m:[;&|]|$))"""
    return [
        rf"(?<![\w$]){variable}[ \t]*[+:]*=(?!=){not_itself}",
        rf"""(?<![\w${{]){variable}["']?(:\s|:["']|\}}[ \t]*=|\][ \t]*=)""",
        rf"(\b(unset|unexport|read|export -n)\b[\w \t-]*[ \t]|-u[ \t]*|--unset=){variable}\b",
    ]


def _settings_in_python(variable: str) -> list[str]:
    name = rf"""['"]{variable}['"]"""
    not_itself = rf"(?!\s*(os\.)?(environ\.get\(|environ\[|getenv\(){name}[^()\[\]]*[)\]]\s*[,)}}])"
    return [
        rf"(?i:env)\w*\[{name}\]\s*\+?=(?!=)",
        rf"(putenv|unsetenv|\.pop)\(\s*{name}",
        rf"\bdel\s+[\w.]+\[{name}\]",
        rf"[{{,]\s*{name}\s*:{not_itself}",
        rf"(update\(|environ,)[^()]*\b{variable}\s*=(?!=){not_itself}",
    ]

"""Files on this machine, by their address. tests/system/gcs has those in a bucket."""

import os

import pytest

from benchmarks.store.addresses import File, file_at, files_matching, read_file
from runner.errors import Unreachable


@pytest.fixture
def folder(tmp_path):
    top = tmp_path / "out [1]"
    for name in ("a.pb", "p/b.pb", "p/.hidden/deep/c.pb", "p/d.txt", "pp/e.pb"):
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_text(name)
    return top


@pytest.mark.parametrize(
    ("pattern", "names"),
    [
        ("*.pb", ["a.pb"]),
        ("p/**/*.pb", ["p/.hidden/deep/c.pb", "p/b.pb"]),
        ("p*/*.pb", ["p/b.pb", "pp/e.pb"]),
        ("{p/d.txt,pp/*}", ["p/d.txt", "pp/e.pb"]),
        ("p/d.txt", ["p/d.txt"]),
        ("p", []),
        ("absent/**", []),
        ("a.pb/*", []),
    ],
)
def test_a_glob_gives_files_with_their_sizes_in_order(folder, pattern, names):
    assert files_matching(f"{folder}/", pattern) == [File(f"{folder}/{name}", len(name)) for name in names]


def test_pipes_broken_links_and_loops_are_passed_over(folder):
    os.mkfifo(folder / "pp/pipe")
    (folder / "pp/broken").symlink_to("absent")
    (folder / "pp/loop").symlink_to(folder)
    assert files_matching(str(folder), "pp/**") == [File(f"{folder}/pp/e.pb", 7)]


def test_one_file_is_found_and_read(folder):
    assert file_at(f"{folder}/a.pb") == File(f"{folder}/a.pb", 4)
    assert read_file(f"{folder}/a.pb") == b"a.pb"
    assert [file_at(f"{folder}/{name}") for name in ("p", "absent", "a.pb/x")] == [None, None, None]
    assert [read_file(f"{folder}/{name}") for name in ("absent", "a.pb/x")] == [None, None]


def test_what_cannot_be_read_is_an_error_and_not_an_empty_answer(folder):
    (folder / "loop").symlink_to("loop")
    with pytest.raises(Unreachable, match=r"Cannot read .*loop"):
        files_matching(str(folder), "loop/*")
    with pytest.raises(Unreachable, match="Is a directory"):
        read_file(f"{folder}/p")

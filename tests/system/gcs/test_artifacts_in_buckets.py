"""Files in a bucket, by their address and as a trial's artifacts."""

import pytest

from benchmarks.errors import InputError
from benchmarks.store.addresses import File, file_at, files_matching, read_file
from benchmarks.store.runs import open_objects
from tests.support.scripted_trials import variant


def test_files_are_matched_found_and_read(place, proxy):
    for name in ("p/a.pb", "p/deep/b ü.pb", "p/c.txt", "p/folder/", "pp/d.pb", "checkpoints/e.pb"):
        open_objects(place).create(name, b"1234")
    proxy.requests.clear()
    assert files_matching(place, "p/**/*.pb") == [File(f"{place}/p/a.pb", 4), File(f"{place}/p/deep/b ü.pb", 4)]
    assert all("prefix%2Fp%2F" in request for request in proxy.requests if "prefix=" in request)
    assert len(files_matching(place, "p/**")) == 3
    assert files_matching(place, "absent/*") == []
    assert file_at(f"{place}/p/deep/b ü.pb") == File(f"{place}/p/deep/b ü.pb", 4)
    assert read_file(f"{place}/p/a.pb") == b"1234"
    assert (file_at(f"{place}/p"), file_at(f"{place}/p/"), read_file(f"{place}/absent")) == (None, None, None)


def test_a_missing_bucket_is_named():
    with pytest.raises(InputError, match="There is no bucket absent-bucket"):
        files_matching("gs://absent-bucket/out", "*")


def test_a_trials_files_are_recorded_by_their_addresses(cli, place):
    key = f"r/{variant(name='recipe').id}-r1/profile/host.xplane.pb"
    open_objects(place).create(key, b"1234")
    result = cli.json("run", cli.fake_recipe(output_dir=place, profile=True, steps=15), "--run-id", "r")
    assert result["variants"][0]["trials"][0]["artifacts"] == [{"name": "profile", "uri": f"{place}/{key}", "size": 4}]


@pytest.mark.parametrize(
    ("fault", "words"), [(403, "refuses us with 403"), (503, "answers 503"), ("cut", "not answer")]
)
def test_a_bucket_that_fails_costs_the_trial_only_its_links(cli, place, proxy, fault, words):
    proxy.faults += [(r"/o\?", fault)] * 10
    result = cli.json("run", cli.fake_recipe(output_dir=place, artifacts={"all": "**"}))
    assert result["ok"] and result["variants"][0]["step_time_s"]
    assert "could not be listed" in result["notes"][0] and words in result["notes"][0]

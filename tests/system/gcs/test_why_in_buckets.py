"""`why` reads profiles in a bucket."""

from benchmarks.store.runs import open_objects
from tests.support.made_up_profiles import training_profile


def test_a_file_is_compared_with_a_folder(cli, place):
    open_objects(place).create("a.xplane.pb", training_profile())
    open_objects(place).create("b/plugins/profile/1/host.xplane.pb", training_profile(input=300))
    result = cli.json("why", f"{place}/a.xplane.pb", f"{place}/b")
    assert "input holds 0.200 ms" in result["answer"]
    assert result["sides"][1]["xprof"] == f"xprof --logdir {place}/b"
    assert "There is no file" in cli.refusal("why", f"{place}/absent.xplane.pb")


def test_a_bucket_that_refuses_is_no_bad_input(cli, place, proxy):
    proxy.always = 403
    assert "refuses us with 403" in cli("why", f"{place}/a.xplane.pb", status=3).stderr

"""The bucket of `compile_cache` is checked before a run takes chips."""


def test_a_missing_bucket_is_refused_and_nothing_is_stored(cli):
    refusal = cli.refusal("run", cli.fake_recipe(compile_cache="gs://absent-bucket/cache"))
    assert "There is no bucket gs://absent-bucket. Make it, or set `compile_cache` to another." in refusal
    assert cli.json("list")["runs"] == []


def test_a_bucket_that_exists_passes_in_silence(cli, place):
    assert "Warning" not in cli("run", cli.fake_recipe(compile_cache=place, repeats=1)).stderr

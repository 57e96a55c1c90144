import pytest

from tests.store.contract import StoreContract


class TestFolder(StoreContract):
    @pytest.fixture
    def place(self, tmp_path):
        return str(tmp_path / "place")


@pytest.mark.parametrize("place", ["s3://bucket/runs", "gs:/bucket", "gs://", "gs://No_Such/x", "gs://bucket/../x"])
def test_a_place_that_is_no_store_is_refused(cli, place):
    assert "gs://bucket/prefix" in cli.refusal("list", "--store", place)

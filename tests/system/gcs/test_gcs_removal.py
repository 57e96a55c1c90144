from tests.store.removal_contract import RemovalContract


class TestBucket(RemovalContract):
    pass

"""Fixtures for tests on the real cluster, which several test processes may use at once."""

import itertools

import pytest

from tests.system.cluster.testbed.client import Cluster
from tests.system.cluster.testbed.host import HarnessError
from tests.system.cluster.testbed.kubectl import environment

_NEED_THE_CLUSTER_ALONE = {"alone", "api_outage", "lagging_controllers"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark the tests whose fixtures disturb other tests, before `-m` selects by that mark."""
    for item in items:
        if _NEED_THE_CLUSTER_ALONE.intersection(item.fixturenames):
            item.add_marker("alone")


@pytest.fixture(scope="session")
def cluster():
    """The running cluster. The environment points this process and its children at it, and at its kubectl and GCS."""
    with pytest.MonkeyPatch.context() as patch:
        for name, value in environment().items():
            patch.setenv(name, value)
        # The client reads KUBECONFIG once, on import.
        for module in ("kubernetes.config", "kubernetes.config.kube_config"):
            patch.setattr(f"{module}.KUBE_CONFIG_DEFAULT_LOCATION", str(Cluster.kubeconfig))
        try:
            running = Cluster()
        except HarnessError as error:
            raise pytest.fail.Exception(str(error), pytrace=False) from None
        with running.api:
            yield running


@pytest.fixture(autouse=True)
def _turn(cluster, request, monkeypatch, _apart_from_the_user):
    monkeypatch.setenv("KUBECONFIG", str(cluster.kubeconfig))
    with cluster.turn(alone=bool(request.node.get_closest_marker("alone"))):
        yield


@pytest.fixture
def api_outage(cluster):
    """`with api_outage():` has the API server dead for the block. No other test runs beside one that asks for this."""
    yield cluster.api_outage
    cluster.wait_until_caught_up()


@pytest.fixture
def lagging_controllers(cluster):
    """`with lagging_controllers():` has the Job controller stand still for the block. No other test runs beside it."""
    return cluster.lagging_controllers


@pytest.fixture
def namespace(cluster):
    """The name of a new namespace that is ready for pods."""
    with cluster.namespace() as name:
        yield name


@pytest.fixture
def make_queue(cluster, namespace):
    """Makes a Kueue queue in `namespace` with a quota of its own, and returns its name."""
    numbers = itertools.count()

    def make(*, cpu=1000, memory="10Ti", tpu=16, neuron=32, efa=32):
        name = f"{namespace}-{next(numbers)}"
        devices = {"google.com/tpu": tpu, "aws.amazon.com/neuron": neuron, "vpc.amazonaws.com/efa": efa}
        cluster.create_queue(namespace, name, {"cpu": cpu, "memory": memory, **devices})
        return name

    return make


@pytest.fixture
def host_dir(cluster, namespace):
    """An empty folder that pods on any node may write by hostPath. It lasts as long as the cluster."""
    folder = cluster.shared / namespace
    folder.mkdir()
    folder.chmod(0o777)
    return folder


@pytest.fixture(scope="session")
def pod_pythonpath(cluster):
    """The PYTHONPATH that makes pods run the checkout under test."""
    return cluster.pythonpath()

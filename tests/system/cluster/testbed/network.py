"""One bridge, the hub, joins the host and the nodes. Nothing inside has a default route, so nothing gets out."""

from pathlib import Path

from . import sandbox
from .host import as_root, run, wait_for
from .layout import API_SERVICE_IP, HOST_IP, HUB_IP, NETWORK, NODES, Node

_HOST_LINK = "slicebench0"


def fence() -> None:
    """Keep our addresses off the host's default route. This stays after `down`, for clients that outlive it."""
    run(*as_root("ip", "route", "replace", "unreachable", NETWORK))


def create() -> None:
    host_side = f"""
        ip link add {_HOST_LINK} type veth peer name host netns {sandbox.init_pid()}
        ip address add {HOST_IP}/24 dev {_HOST_LINK}
        ip link set {_HOST_LINK} up
    """
    run(*as_root("sh", "-ec", host_side))
    # The hub holds the API's Service address itself, which spares us kube-proxy. The bridge's hardware
    # address is fixed, since it would otherwise change as ports join.
    sandbox.shell(f"""
        ip link set lo up
        ip link add hub address 02:00:00:00:00:02 type bridge
        ip address add {HUB_IP}/24 dev hub
        ip address add {API_SERVICE_IP}/32 dev hub
        ip link set hub up
        ip link set host master hub up
        echo 127.0.0.1 localhost >/etc/hosts
    """)
    for node in NODES:
        _connect(node)


def wait_until_gone() -> None:
    """The kernel frees a network namespace, and with it the host's end of the link, in its own time."""
    wait_for(f"the link {_HOST_LINK} to go", lambda: not Path("/sys/class/net", _HOST_LINK).exists())


def _connect(node: Node) -> None:
    sandbox.shell(f"""
        ip netns add {node.name}
        ip link add {node.name} type veth peer name eth0 netns {node.name}
        ip link set {node.name} master hub up
        ip route add {node.pod_network} via {node.ip}
        echo {node.ip} {node.name} >>/etc/hosts
    """)
    routes = "\n".join(f"ip route add {peer.pod_network} via {peer.ip}" for peer in NODES if peer != node)
    node_side = f"""
        ip link set lo up
        ip address add {node.ip}/24 dev eth0
        ip link set eth0 up
        echo 1 >/proc/sys/net/ipv4/ip_forward
        ip route add {API_SERVICE_IP} via {HUB_IP}
        {routes}
    """
    sandbox.shell(node_side, node)
    # With this route, which goes when the link does, a test's own server can answer a pod.
    run(*as_root("ip", "route", "add", node.pod_network, "via", node.ip))

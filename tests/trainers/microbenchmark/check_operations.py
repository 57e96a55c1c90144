"""Check the operations against NumPy. This is a process of its own, since JAX fixes its devices when it starts."""

import jax
import numpy as np
from jax.sharding import Mesh

from benchmarks.trainers.microbenchmark.operations import AXIS, collective, matmul

DEVICES = 3
SIZE_BYTES = 1200


def by_device(array):
    return np.stack(np.split(np.asarray(array), DEVICES))


def check_collective(name, expected_of, bus_factor, mesh):
    operation = collective(name, SIZE_BYTES + 5, "float32", mesh)  # The odd bytes cannot be shared out.
    sent = by_device(operation.inputs[0])
    received = by_device(operation())
    assert len(np.unique(sent[:, 0])) == DEVICES
    np.testing.assert_allclose(received, expected_of(sent), atol=1e-5)
    assert max(sent[0].nbytes, received[0].nbytes) == SIZE_BYTES
    assert operation.work == round(SIZE_BYTES * bus_factor)


def exchanged(sent):
    return sent.reshape(DEVICES, DEVICES, -1).transpose(1, 0, 2).reshape(DEVICES, -1)


def main():
    jax.config.update("jax_num_cpu_devices", DEVICES)
    mesh = Mesh(np.array(jax.devices()), (AXIS,))
    check_collective("all_reduce", lambda sent: [sent.sum(axis=0)] * DEVICES, 4 / 3, mesh)
    check_collective("all_gather", lambda sent: [sent.ravel()] * DEVICES, 2 / 3, mesh)
    check_collective("reduce_scatter", lambda sent: np.split(sent.sum(axis=0), DEVICES), 2 / 3, mesh)
    check_collective("all_to_all", exchanged, 2 / 3, mesh)

    product = matmul(10, "float32", mesh)
    left, right = map(by_device, product.inputs)
    np.testing.assert_allclose(by_device(product()), left @ right, atol=1e-4)
    assert product.work == 2000


if __name__ == "__main__":
    main()

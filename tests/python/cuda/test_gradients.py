import numpy as np

import tensord


def test_a_gradient_returns_across_devices_to_that_of_its_argument(rig):
    def total(x):
        square = x.to_device("cuda:1") ** 2
        return tensord.sum(square.to_device("cpu") * x.to_device("cpu"))

    with rig.connect():
        x = tensord.asarray([1.0, 2.0])
        gradient = tensord.grad(total)(x)
        assert gradient.device == x.device
        np.testing.assert_array_equal(gradient, [3, 12])

"""Convolution, pooling and their gradients in NumPy, one tap at a time."""

import itertools

import numpy as np

import tensord

from .gradients import call_op


def pair(value):
    return (value, value) if isinstance(value, int) else tuple(value)


def padded(x, padding, fill=0.0):
    sides = [(0, 0)] * (x.ndim - 2) + [(each, each) for each in pair(padding)]
    return np.pad(x.astype(np.float64), sides, constant_values=fill)


def unpadded(x, padding):
    top, left = pair(padding)
    return x[..., top : x.shape[-2] - top, left : x.shape[-1] - left]


def under_taps(x, taps, stride, dilation=1):
    """For each tap, in row-major order: a view of the element that it is on in each window."""
    along = [
        [slice(tap * gap, side - (count - 1 - tap) * gap, step) for tap in range(count)]
        for side, count, step, gap in zip(
            x.shape[-2:], pair(taps), pair(stride), pair(dilation), strict=True
        )
    ]
    return [x[..., rows, columns] for rows, columns in itertools.product(*along)]


def _grouped(x, groups):
    return x.reshape(len(x), groups, x.shape[1] // groups, *x.shape[2:])


def _by_tap(weight, groups):
    outputs, inputs, height, width = weight.shape
    grouped = weight.astype(np.float64).reshape(groups, outputs // groups, inputs, height * width)
    return np.moveaxis(grouped, -1, 0)


def _contract(subscripts, a, b):
    return np.einsum(subscripts, a, b, optimize=a.size > 2000)


def conv2d(x, weight, bias=None, stride=1, padding=0, dilation=1, groups=1):
    views = under_taps(_grouped(padded(x, padding), groups), weight.shape[2:], stride, dilation)
    terms = zip(views, _by_tap(weight, groups), strict=True)
    y = sum(_contract("ngiyx,goi->ngoyx", view, tap) for view, tap in terms)
    y = y.reshape(len(x), len(weight), *y.shape[-2:])
    return y if bias is None else y + bias.astype(np.float64)[:, None, None]


def conv2d_gradients(x, weight, dy, stride=1, padding=0, dilation=1, groups=1):
    """Those of sum(conv2d(x, weight) * dy)."""
    images, dy = _grouped(padded(x, padding), groups), _grouped(dy.astype(np.float64), groups)
    dx = np.zeros_like(images)
    window = weight.shape[2:], stride, dilation
    for view, tap in zip(under_taps(dx, *window), _by_tap(weight, groups), strict=True):
        view += _contract("ngoyx,goi->ngiyx", dy, tap)
    dw = [_contract("ngiyx,ngoyx->goi", view, dy) for view in under_taps(images, *window)]
    return unpadded(dx, padding).reshape(x.shape), np.stack(dw, -1).reshape(weight.shape)


def _windows(x, kernel_size, stride, padding, fill):
    return np.stack(under_taps(padded(x, padding, fill), kernel_size, stride or kernel_size))


def max_pool2d(x, kernel_size, stride=None, padding=0):
    return _windows(x, kernel_size, stride, padding, -np.inf).max(axis=0)


def avg_pool2d(x, kernel_size, stride=None, padding=0):
    return _windows(x, kernel_size, stride, padding, 0.0).mean(axis=0)


def pool2d_gradient(name, x, dy, kernel_size, stride=None, padding=0):
    """That of sum(pool(x) * dy)."""
    dx = padded(np.zeros(x.shape), padding)
    views = under_taps(dx, kernel_size, stride or kernel_size)
    # Minus infinity in the image beats the padding.
    raised = np.maximum(x.astype(np.float64), np.finfo(np.float64).min)
    chosen = _windows(raised, kernel_size, stride, padding, -np.inf).argmax(axis=0)
    dy = dy.astype(np.float64)
    for tap, view in enumerate(views):
        view += np.where(chosen == tap, dy, 0) if name == "max_pool2d" else dy / len(views)
    return unpadded(dx, padding)


def whole_numbers(rng, shape, dtype, most=3):
    """They add up exactly in any order."""
    return rng.integers(-most, most + 1, shape).astype(dtype)


def value_and_gradients(name, operands, dy, place=tensord.asarray, **attributes):
    """The daemon's result, and the gradients of sum(result * dy)."""
    factors = tensord.asarray(dy)

    def loss(*arrays):
        (y,) = call_op(name, *arrays, **attributes)
        return tensord.sum(y * factors), y

    differentiate = tensord.grad(loss, tuple(range(len(operands))), has_aux=True)
    gradients, y = differentiate(*map(place, operands))
    assert y.dtype == factors.dtype
    # bfloat16 comes down as float32.
    return [np.asarray(array).astype(dy.dtype) for array in (y, *gradients)]


def backwards_and_transposed(x):
    """The same elements, in memory that runs the other way on every axis."""
    return tensord.flip(tensord.permute_dims(tensord.asarray(np.flip(x).T.copy()), (3, 2, 1, 0)))


def pytorchs_value_and_gradients(name, operands, dy, **attributes):
    import torch

    tensors = [torch.tensor(x.astype(np.float64), requires_grad=True) for x in operands]
    y = getattr(torch.nn.functional, name)(*tensors, **attributes)
    y.backward(torch.tensor(dy.astype(np.float64)))
    return [y.detach().numpy(), *(tensor.grad.numpy() for tensor in tensors)]

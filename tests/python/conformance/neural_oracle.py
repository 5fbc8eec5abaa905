"""What the ops for neural networks mean, in NumPy and SciPy, on float64 arrays."""

import numpy as np
from scipy import special

sigmoid = special.expit


def relu(x):
    return np.maximum(x, 0)


def silu(x):
    return x * sigmoid(x)


def softplus(x):
    return np.logaddexp(0, x)


def gelu(x, approximate="none"):
    if approximate == "none":
        return x * special.ndtr(x)
    return x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))


def softmax(x, axis=-1):
    return special.softmax(x, axis)


def log_softmax(x, axis=-1):
    return special.log_softmax(x, axis)


def linear(x, weight, bias=0):
    return x @ weight.T + bias


def embedding(indices, weight):
    return weight[indices]


def lstm(x, h, c, weight_ih, weight_hh, bias=0, reverse=False):
    outputs = np.empty((len(x), *h.shape))
    for t in range(len(x))[:: -1 if reverse else 1]:
        i, f, g, o = np.split(x[t] @ weight_ih.T + h @ weight_hh.T + bias, 4, axis=1)
        c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
        outputs[t] = h = sigmoid(o) * np.tanh(c)
    return outputs, h, c


def layer_norm(x, weight, bias=0, axis=-1, eps=1e-5):
    axes = tuple(range(axis % x.ndim, x.ndim))
    centred = x - x.mean(axes, keepdims=True)
    return centred / np.sqrt(x.var(axes, keepdims=True) + eps) * weight + bias


def rms_norm(x, weight=1, axis=-1, *, eps):
    axes = tuple(range(axis % x.ndim, x.ndim))
    return x / np.sqrt((x * x).mean(axes, keepdims=True) + eps) * weight


def batch_norm(x, running_mean, running_var, weight, bias=0, training=False, momentum=0.1):
    x = np.moveaxis(x, 1, -1)
    mean, variance = running_mean, running_var
    if training:
        rows = x.reshape(-1, x.shape[-1])
        mean, variance = rows.mean(0), rows.var(0)
        running_mean = running_mean + momentum * (mean - running_mean)
        running_var = running_var + momentum * (rows.var(0, ddof=1) - running_var)
    y = (x - mean) / np.sqrt(variance + 1e-5) * weight + bias
    return np.moveaxis(y, -1, 1), running_mean, running_var


def _reduced(losses, reduction, count):
    return {"none": losses, "sum": losses.sum(), "mean": losses.sum() / count}[reduction]


def cross_entropy(x, target, axis=None, ignore_index=-100, reduction="mean", label_smoothing=0):
    x = np.moveaxis(x, min(1, x.ndim - 1) if axis is None else axis, -1)
    classes, counted = x.shape[-1], target != ignore_index
    one_hot = target[..., None] == np.arange(classes)
    wanted = one_hot * (1 - label_smoothing) + label_smoothing / classes
    return _reduced(-(wanted * log_softmax(x)).sum(-1) * counted, reduction, counted.sum())


def mse_loss(x, target, reduction="mean"):
    return _reduced((x - target) ** 2, reduction, x.size)


def sgd_update(parameter, velocity, gradient, lr, momentum=0.9, nesterov=False, weight_decay=0):
    gradient = gradient + weight_decay * parameter
    velocity = momentum * velocity + gradient
    return parameter - lr * (gradient + momentum * velocity if nesterov else velocity), velocity


def adam_update(
    parameter, mean, variance, gradient, lr, step, weight_decay=0, decoupled=False, **settings
):
    beta1, beta2 = settings.get("beta1", 0.9), settings.get("beta2", 0.999)
    decay = weight_decay * parameter
    gradient = gradient if decoupled else gradient + decay
    mean = beta1 * mean + (1 - beta1) * gradient
    variance = beta2 * variance + (1 - beta2) * gradient**2
    spread = np.sqrt(variance / (1 - beta2**step)) + settings.get("eps", 1e-8)
    change = mean / (1 - beta1**step) / spread + decay * decoupled
    return parameter - lr * change, mean, variance

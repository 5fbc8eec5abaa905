"""Optimisers that update parameters in place on the daemon, with schedules and clipping.

For example:

    optimizer = optim.AdamW(model, lr=optim.cosine_decay(1e-3, steps=1000))
    optimizer.step(optim.clip_by_norm(grads, 1.0))
"""

from ._clipping import *  # noqa: F403
from ._optimizers import *  # noqa: F403
from ._schedules import *  # noqa: F403

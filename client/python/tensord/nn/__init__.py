"""Neural networks: functions as in `torch.nn.functional`, layers that hold their parameters, and
checkpoints.

    model = nn.Sequential(nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, 10))
    grads = tensord.grad(lambda model: nn.cross_entropy(model(x), labels))(model)
"""

from ._checkpoints import *  # noqa: F403
from ._functions import *  # noqa: F403
from ._layers import *  # noqa: F403
from ._module import Module as Module
from ._module import Sequential as Sequential
from ._ops import *  # noqa: F403
from ._sequence_layers import *  # noqa: F403

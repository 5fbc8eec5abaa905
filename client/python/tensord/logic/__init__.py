"""Cellular automata whose rule is a network of logic gates, trained by gradient descent.

automaton = logic.life(seed=0)
grads = tensord.grad(lambda one: ((one.run(boards) - following) ** 2).sum())(automaton)
automaton.circuit().run(grid, steps=1000)
"""

from ._automaton import Automaton as Automaton
from ._builders import *  # noqa: F403
from ._circuit import Circuit as Circuit
from ._functions import *  # noqa: F403
from ._network import Layer as Layer
from ._ops import *  # noqa: F403

"""Programs on small coloured grids, as in ARC, run over whole batches of them.

grids = grid.from_json([[[0, 1], [0, 0]], [[2, 2, 0]]])
largest = grid.argmax(grid.objects(grids, 5), "size")
grid.subgrid(largest, grids).to_json()
"""

from ._batch import Batch as Batch
from ._candidates import *  # noqa: F403
from ._fetch import *  # noqa: F403
from ._layout import Kind as Kind
from ._ops import *  # noqa: F403
from ._scoring import *  # noqa: F403
from ._selection import *  # noqa: F403
from ._tasks import *  # noqa: F403
from ._tensors import *  # noqa: F403

"""Times tensord, from the client through a real daemon, beside its peers and its limits.

The binaries come from TENSORD_BIN_DIR, or else build/bin. The exit status is 1 if tensord fails or
gives a wrong result. A missed target only shows in the table.
"""

import signal
import sys
from pathlib import Path

from . import report
from .arguments import RowParser
from .byte_kernels import BYTES
from .contest import Pace
from .grid.work import GRIDS
from .logic.work import AUTOMATA
from .loop_idioms import LOOPS
from .networks.work import NETWORKS
from .outcome import run_gauge, run_race
from .rows import GROUPS, ROWS, Gauge
from .work import WORK, Problem

ROUNDS = 11
PROBLEMS: dict[str, Problem] = {**WORK, **NETWORKS, **AUTOMATA, **GRIDS, **BYTES, **LOOPS}


def main() -> int:
    parser = RowParser("bench", __doc__, GROUPS, ["default"])
    parser.add_argument("--json", action="store_true", help="print JSON in place of Markdown")
    parser.add_argument("--chart", type=Path, metavar="FILE", help="also draw the rows, as SVG")
    parser.add_argument(
        "--seconds", type=float, default=0.12, help="length of a turn (default: %(default)s)"
    )
    options = parser.parse_args()
    if not 0 <= options.seconds <= 60:
        parser.error("--seconds must be from 0 to 60")
    names = parser.row_names(options)

    if not options.json:
        print(report.markdown_head(), flush=True)
    pace = Pace(ROUNDS, options.seconds)
    outcomes = []
    for name in names:
        row = ROWS[name]
        if isinstance(row, Gauge):
            outcomes.append(run_gauge(name, row))
        else:
            outcomes.append(run_race(name, row, PROBLEMS[row.work], pace, not options.no_peers))
        if not options.json:
            print(report.markdown_row(outcomes[-1]), flush=True)
    if options.json:
        print(report.as_json(outcomes))
    if options.chart:
        from . import chart  # Matplotlib is slow to import.

        chart.draw(outcomes, report.processors(), options.chart)
    return int(any(isinstance(outcome.tensord, str) for outcome in outcomes))


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Removes the inputs' files.
    sys.exit(main())

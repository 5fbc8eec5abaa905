"""Times tensord on the first GPU, from the client through a real daemon, beside its peers.

The binaries come from TENSORD_BIN_DIR, or else build/bin. The exit status is 1 if tensord fails or
gives a wrong result. A missed target only shows in the table. On an emulated GPU the sizes are
small, the peers run on the CPU, and no target is judged.
"""

import signal
import sys
from dataclasses import replace
from pathlib import Path

from .. import report
from ..arguments import RowParser
from ..contest import Pace
from ..outcome import run_race
from ..process import Failure
from .node import find_cards
from .rows import GROUPS, rows
from .work import Scale, works

PACE = Pace(rounds=7, seconds=0.1)
REHEARSAL = Pace(rounds=1, seconds=0)


def main() -> int:
    parser = RowParser("bench.gpu", __doc__, GROUPS, list(GROUPS))
    parser.add_argument("--save", type=Path, metavar="FILE", help="also write the rows as JSON")
    options = parser.parse_args()
    names = parser.row_names(options)
    try:
        card = find_cards("cuda")[0]
    except Failure as failure:
        sys.exit(f"the daemon {failure}")

    scale = Scale.of(card)
    races, problems = rows(card, scale), works(scale)
    print(report.markdown_head(card.description), flush=True)
    outcomes = []
    for name in names:
        race, pace = races[name], PACE
        if not card.is_real:
            volume = race.volume and replace(race.volume, least_rate=None)
            race, pace = replace(race, targets=(), volume=volume), REHEARSAL
        outcomes.append(run_race(name, race, problems[race.work], pace, not options.no_peers))
        print(report.markdown_row(outcomes[-1]), flush=True)
    if options.save:
        options.save.write_text(report.as_json(outcomes))
    return int(any(isinstance(outcome.tensord, str) for outcome in outcomes))


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Removes the inputs' files.
    sys.exit(main())

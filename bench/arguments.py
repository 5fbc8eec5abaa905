"""The arguments that the CPU's and the GPU's benchmarks share."""

import argparse
from collections.abc import Mapping, Sequence


class RowParser(argparse.ArgumentParser):
    """Takes rows and groups of them, and `--no-peers`."""

    def __init__(
        self,
        module: str,
        description: str | None,
        groups: Mapping[str, Sequence[str]],
        default: Sequence[str],
    ) -> None:
        listing = " ".join(f"Group {name}: {', '.join(rows)}." for name, rows in groups.items())
        super().__init__(f"python -m {module}", description=description, epilog=listing)
        self._groups = groups
        self.add_argument(
            "rows",
            nargs="*",
            default=default,
            metavar="ROW",
            help=f"a row or a group (default: {' '.join(default)})",
        )
        self.add_argument(
            "--no-peers", action="store_true", help="time tensord and the limits alone"
        )

    def row_names(self, options: argparse.Namespace) -> list[str]:
        names = [name for word in options.rows for name in self._groups.get(word, [word])]
        for name in names:
            if not any(name in rows for rows in self._groups.values()):
                self.error(f"no row or group is named {name!r}; --help lists them")
        return names

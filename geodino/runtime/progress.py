"""Progress bars that appear on a terminal, and not in logs."""

import sys
from collections.abc import Iterable


def track_progress[Item](
    items: Iterable[Item], description: str, total: int | None = None
) -> Iterable[Item]:
    """Return `items`, with a transient progress bar on standard error if that is a terminal."""
    if not sys.stderr.isatty():
        return items

    from rich import console, progress

    stderr = console.Console(stderr=True)
    return progress.track(items, description, total, console=stderr, transient=True)

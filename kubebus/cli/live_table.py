"""The tables that `kubebus watch` redraws on a terminal: one for each kind, with its columns."""

import contextlib
import itertools
from collections.abc import Callable, Iterable, Iterator

from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.live import Live
from rich.text import Text

from kubebus.cli.terminal import age
from kubebus.runtime.errors import one_line
from kubebus_schemas.feed import StatusEvent
from kubebus_schemas.status.display import columns_of
from kubebus_schemas.status.health import health_of

_GAP = "  "
_MIN_STATUS_WIDTH = 16
_MAX_COLUMNS = 6
_LINES_OF_A_HEADER = 3


@contextlib.contextmanager
def live_table() -> Iterator[Callable[[StatusEvent, bool], None]]:
    console = Console()
    rows: dict[tuple[str, str], StatusEvent] = {}

    def show(event: StatusEvent, removed: bool) -> None:
        if removed:
            rows.pop((event.source, event.subject), None)
        else:
            rows[event.source, event.subject] = event

    def draw() -> Text:
        """Runs in rich's thread."""
        lines = table_lines(rows.copy().values(), console.width, console.height - 1)
        return Text("\n".join(lines), no_wrap=True)

    with Live(get_renderable=draw, console=console, refresh_per_second=4):
        yield show


def table_lines(events: Iterable[StatusEvent], width: int, height: int) -> list[str]:
    """When the rows do not fit, those that changed last are kept."""
    newest_first = sorted(events, key=lambda event: event.time, reverse=True)
    visible, kinds = list[StatusEvent](), set[str]()
    for event in newest_first:
        kinds.add(event.source)
        if visible and len(visible) + _LINES_OF_A_HEADER * len(kinds) >= height:
            break
        visible.append(event)
    visible.sort(key=lambda event: (event.source, event.subject))
    lines: list[str] = []
    for _, alike in itertools.groupby(visible, key=lambda event: event.source):
        lines += ["", *_table(list(alike), width)]
    if hidden := len(newest_first) - len(visible):
        lines.append(f"and {hidden} more; narrow it with -n or -l")
    return [_cut(line, width).rstrip() for line in lines[1:]]


def _table(events: list[StatusEvent], width: int) -> list[str]:
    """The least important columns go first, and then the names are cut."""
    cells = [columns_of(event.data) for event in events]
    headers = list(dict.fromkeys(name for each in cells for name in each))[:_MAX_COLUMNS]
    names = [["NAME", *(event.data.name for event in events)]]
    if events[0].data.namespace:
        names.insert(0, ["NAMESPACE", *(event.data.namespace for event in events)])
    details = [[name, *(each.get(name) or "-" for each in cells)] for name in headers]
    details.append(["CHANGED", *(age(event.time) for event in events)])
    columns = [list(map(one_line, each)) for each in (*names, *details)]
    widths = [max(map(cell_len, each)) for each in columns]

    def excess() -> int:
        return sum(widths) + len(_GAP) * len(widths) + _MIN_STATUS_WIDTH - width

    while excess() > 0 and len(columns) > len(names) + 1:
        del columns[-1], widths[-1]
    while excess() > 0 and max(widths) > len("NAMESPACE"):
        widths[widths.index(max(widths))] -= 1
    healths = (health_of(event.data) for event in events)
    status = ["STATUS", *(one_line(each.cause or each.state) for each in healths)]
    padded = [
        [_cut(cell, size) for cell in each] for each, size in zip(columns, widths, strict=True)
    ]
    return [one_line(events[0].data.kind), *map(_GAP.join, zip(*padded, status, strict=True))]


def _cut(text: str, width: int) -> str:
    if cell_len(text) <= width:
        return set_cell_size(text, width)
    return f"{set_cell_size(text, width - 1)}…"

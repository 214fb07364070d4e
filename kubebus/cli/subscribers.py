"""`kubebus subscribers` shows the durable subscribers, and the events that they have set aside."""

from datetime import datetime
from typing import Annotated

import typer
import uvloop

from kubebus.bus.connection import Bus, connected
from kubebus.cli import options
from kubebus.cli.options import Output, OutputFlag
from kubebus.cli.terminal import age, print_json, print_table, say
from kubebus.feed.history import History
from kubebus.feed.position import Cursor
from kubebus.feed.position_store import PositionStore, all_positions
from kubebus.feed.subscription import check_durable_name
from kubebus.runtime.settings import Settings
from kubebus_schemas.core.objects import Struct


class _Subscriber(Struct):
    name: str
    processes: int
    last_seen: datetime | None
    behind: int
    """How many events the history has after its position, whether it follows them or not."""
    retrying: list[Cursor]
    set_aside: list[Cursor]


@options.with_settings(options.BUS)
def subscribers(
    settings: Settings,
    retry: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Deliver again what this subscriber has set aside."),
    ] = None,
    output: OutputFlag = Output.TABLE,
) -> None:
    """Show the durable subscribers, how far behind they are, and the events that fail."""

    async def run() -> None:
        async with connected(settings, "kubebus-subscribers") as bus:
            if retry is not None:
                check_durable_name(retry)
                requeued = await PositionStore(bus, retry).requeue_set_aside()
                if output is Output.JSON:
                    print_json(requeued)
                else:
                    say(f"{retry} gets the current status of {len(requeued)} objects again.")
            elif output is Output.JSON:
                print_json(await _list(bus))
            else:
                _print(await _list(bus))

    uvloop.run(run())


async def _list(bus: Bus) -> list[_Subscriber]:
    positions = await all_positions(bus)
    last = (await History(bus, [">"]).extent()).last
    return [
        _Subscriber(
            name,
            len(each.processes),
            each.renewed,
            max(0, last - min(shard.done for shard in each.shards)),
            each.retrying,
            each.set_aside,
        )
        for name, each in positions.items()
    ]


def _print(found: list[_Subscriber]) -> None:
    rows, failures = [], []
    for each in found:
        seen = age(each.last_seen) if each.last_seen else ""
        counts = each.behind, len(each.retrying), len(each.set_aside)
        rows.append([each.name, each.processes, seen, *counts])
        for state, cursors in (("retrying", each.retrying), ("set aside", each.set_aside)):
            failures += [[each.name, c.subject, state, c.tries, c.error] for c in cursors]
    print_table(["NAME", "PROCESSES", "LAST SEEN", "BEHIND", "RETRYING", "SET ASIDE"], rows)
    if failures:
        print()
        print_table(["NAME", "OBJECT", "STATE", "TRIES", "LAST ERROR"], failures)

"""`python -m bench [NAME ...]`"""

import argparse
import asyncio
import tempfile
from pathlib import Path

from bench import failover, scaling
from tests.support.world import new_world

BENCHMARKS = {
    "failover": failover.replicas,
    "election": failover.nats_leader,
    "scaling": scaling.one_to_four,
}


async def main(names: list[str], trials: int) -> None:
    for name in names:
        print(f"== {name}", flush=True)
        with tempfile.TemporaryDirectory(prefix="kubebus-bench-") as folder:
            async with new_world(Path(folder)) as world:
                await BENCHMARKS[name](world, trials)


parser = argparse.ArgumentParser(prog="make bench BENCH=")
parser.add_argument("names", nargs="*", help=f"from {', '.join(BENCHMARKS)}; all by default")
parser.add_argument("--trials", type=int, default=20, help="for failover and election")
options = parser.parse_args()
if unknown := set(options.names) - BENCHMARKS.keys():
    parser.error(f"there is no benchmark {unknown.pop()}")
asyncio.run(main(options.names or list(BENCHMARKS), options.trials))

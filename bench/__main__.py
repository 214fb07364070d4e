"""`python -m bench [NAME ...]`"""

import argparse
from pathlib import Path

import uvloop

from bench import (
    bridges,
    creation,
    crowd,
    events,
    failover,
    fleet,
    isolation,
    large_set,
    operators,
    overload,
    page,
    planners,
    rest,
    scaling,
    starved,
    subscribers,
)
from bench.harness import Plan

BENCHMARKS = {
    "creation": creation.beside_peers,
    "size": creation.at_larger_sizes,
    "operator": operators.beside_kopf,
    "large-set": large_set.beside_last_release,
    "mirroring": bridges.mirroring,
    "bridges": bridges.one_and_two,
    "bridge-failover": bridges.failover,
    "events": events.cost_and_latency,
    "durable": subscribers.throughput,
    "page": page.with_many_objects,
    "isolation": isolation.update_amid_failures,
    "overload": overload.others_amid_overload,
    "starved": starved.converge_after_starving,
    "crowd": crowd.many_pods,
    "planners": planners.at_three_sizes,
    "fleet": fleet.pick_among_many,
    "fleet-rest": fleet.many_at_rest,
    "rest": rest.at_rest,
    "churn": rest.under_churn,
    "failover": failover.replicas,
    "election": failover.nats_leader,
    "scaling": scaling.one_to_four,
}

parser = argparse.ArgumentParser(prog="make bench BENCH=")
parser.add_argument("names", nargs="*", help=f"from {', '.join(BENCHMARKS)}; all by default")
parser.add_argument("--rounds", type=int, default=3, help="each on a fresh cluster")
parser.add_argument("--trials", type=int, default=20, help="for failover and election")
parser.add_argument("--minutes", type=float, default=15, help="of churn")
parser.add_argument(
    "--only", action="append", default=[], help="a contender or a disturbance; may be repeated"
)
parser.add_argument("--chart", type=Path, help="an SVG file for creation's figures")
options = vars(parser.parse_args())
names = options.pop("names") or list(BENCHMARKS)
if unknown := set(names) - BENCHMARKS.keys():
    parser.error(f"there is no benchmark {unknown.pop()}")
for name in names:
    print(f"== {name}", flush=True)
    uvloop.run(BENCHMARKS[name](Plan(**options)))

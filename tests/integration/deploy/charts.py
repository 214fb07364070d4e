"""Renders the chart with Helm."""

import json

import msgspec
import yaml

from tests.generated import CHART
from tests.support.tools import program
from tests.support.world import run

OPT_IN = (
    *("sedna-inference", "sedna-learning", "sedna-agent", "submarine"),
    *("membership", "placement", "staged-update", "multiclusterservice", "notifier"),
)
EVERY_SERVICE = {"services": {name: {"enabled": True} for name in OPT_IN}}


async def helm(*arguments, values, env=None):
    command = [await program("helm", "kubernetes-helm>=3.17"), *arguments, CHART, "--values=-"]
    return await run(*command, stdin=msgspec.json.encode(values).decode(), env=env)


async def rendered(namespace, values):
    result = await helm("template", "--namespace", namespace, "kubebus", values=values)
    assert result.returncode == 0, result.stderr
    return [each for each in yaml.load_all(result.stdout, yaml.CSafeLoader) if each]


def named(objects, kind, name):
    (found,) = (o for o in objects if (o["kind"], o["metadata"]["name"]) == (kind, name))
    return found


def container_of(workload):
    return workload["spec"]["template"]["spec"]["containers"][0]


def as_list(objects):
    return json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})

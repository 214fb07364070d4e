"""The documents that a user would write."""

import base64

from kubebus_schemas.apis.fleet.placement import ClusterResourcePlacement

PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def namespaces(**fields):
    return {"group": "", "version": "v1", "kind": "Namespace", **fields}


def cluster_roles(**fields):
    return {"group": "rbac.authorization.k8s.io", "version": "v1", "kind": "ClusterRole", **fields}


def placement(name, **spec):
    """By default it places the namespace of the same name on every member."""
    api = ClusterResourcePlacement.api
    return {
        "apiVersion": api.api_version,
        "kind": api.kind,
        "metadata": {"name": name},
        "spec": {"resourceSelectors": [namespaces(name=name)]} | spec,
    }


def pick_n(count, **fields):
    return {"placementType": "PickN", "numberOfClusters": count, **fields}


def pick_fixed(*names):
    return {"placementType": "PickFixed", "clusterNames": list(names)}


def rolling(**limits):
    return {"rollingUpdate": limits}


def requiring(*alternatives):
    terms = [{"labelSelector": {"matchLabels": labels}} for labels in alternatives]
    return {"affinity": {"clusterAffinity": {REQUIRED: {"clusterSelectorTerms": terms}}}}


def preferring(weight, **labels):
    term = {"weight": weight, "preference": {"labelSelector": {"matchLabels": labels}}}
    return {"affinity": {"clusterAffinity": {PREFERRED: [term]}}}


def secret(value):
    return {"data": {"value": base64.b64encode(value).decode()}}


def deployment(image):
    labels = {"app": "web"}
    pod = {"containers": [{"name": "main", "image": image}]}
    template = {"metadata": {"labels": labels}, "spec": pod}
    return {"spec": {"replicas": 1, "selector": {"matchLabels": labels}, "template": template}}


def stateful_set(claim):
    labels = {"app": "db"}
    pod = {"containers": [{"name": "main", "image": "db:v1"}]}
    spec = {"selector": {"matchLabels": labels}}
    spec["template"] = {"metadata": {"labels": labels}, "spec": pod}
    spec["volumeClaimTemplates"] = [{"metadata": {"name": "data"}, "spec": claim}]
    return {"spec": spec}


def named(kind, name, group=""):
    """A selector of one object."""
    return {"group": group, "version": "v1", "kind": kind, "name": name}


def on(*clusters):
    """A label selector of these members."""
    test = {"key": "kubernetes-fleet.io/member-name", "operator": "In", "values": list(clusters)}
    return {"matchExpressions": [test]}


def rule(*operations, clusters=()):
    """An override's rule, by default for every cluster. With no operation it deletes."""
    terms = [{"labelSelector": on(*clusters)}] if clusters else []
    patches = [dict(zip(("op", "path", "value"), each, strict=False)) for each in operations]
    change = {"jsonPatchOverrides": patches} if patches else {"overrideType": "Delete"}
    return {"clusterSelector": {"clusterSelectorTerms": terms}} | change


def override(selector, *rules, cluster_scoped=False, **fields):
    selectors = {"clusterResourceSelectors" if cluster_scoped else "resourceSelectors": [selector]}
    return {"spec": selectors | {"policy": {"overrideRules": list(rules)}} | fields}


def stage(name, *clusters, before=False, after=False, wait=None, **fields):
    approval, waits = [{"type": "Approval"}], [{"type": "TimedWait", "waitTime": wait}] * bool(wait)
    tasks = {"beforeStageTasks": approval * before, "afterStageTasks": approval * after + waits}
    return {"name": name, "labelSelector": on(*clusters)} | tasks | fields


def applying(**fields):
    return {"applyStrategy": fields}

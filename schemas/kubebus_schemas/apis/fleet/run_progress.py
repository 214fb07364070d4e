"""Describes how far a staged update run has got, from a status of any shape."""

from kubebus_schemas.core.objects import Json, objects_in
from kubebus_schemas.core.status_rules import condition, text

_succeeded = condition("Succeeded")


def updated_clusters(status: Json) -> str:
    stages = objects_in(status, "stagesStatus")
    clusters = [each for stage in stages for each in objects_in(stage, "clusters")]
    return f"{sum(_succeeded(each) == 'True' for each in clusters)}/{len(clusters)}"


def current_stage(status: Json) -> str:
    unfinished = (s for s in objects_in(status, "stagesStatus") if _succeeded(s) != "True")
    return text("stageName")(next(unfinished, {}))


def sentence(status: Json) -> str:
    progressing = (c for c in objects_in(status, "conditions") if c.get("type") == "Progressing")
    message = text("message")(next(progressing, {})) or "it has not been initialized"
    if _succeeded(status) or condition("Initialized")(status) != "True":
        return message
    return f"{updated_clusters(status)} clusters are updated; {message}"

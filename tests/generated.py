"""Files that are generated from the types. `make generate` writes them, and a test compares."""

import json
from pathlib import Path

import yaml

from kubebus_schemas.asyncapi import asyncapi

ROOT = Path(__file__).parents[1]


def generated():
    document = yaml.safe_dump(json.loads(json.dumps(asyncapi())), sort_keys=False, width=100)
    return {ROOT / "schemas/asyncapi.yaml": f"# Written by `make generate`.\n{document}"}


if __name__ == "__main__":
    for path, text in generated().items():
        path.write_text(text)

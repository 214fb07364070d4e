"""The files that `kubebus init` and `kubebus export` write."""

import base64
import hashlib
import io
import re
import zipfile
from collections.abc import Mapping
from importlib.metadata import distribution
from importlib.util import find_spec
from pathlib import Path
from string import Template

from kubebus.runtime.errors import KubebusError

_TEMPLATES = Path(__file__).with_name("templates")
_PACKAGES = ("kubebus", "kubebus_schemas", "kubebus_bridge", "kubebus_services")
_DEPLOY = "kubebus_deploy"
_WHEEL = b"Wheel-Version: 1.0\nGenerator: kubebus\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def starter_files(module: str, kind: str, group: str) -> dict[str, bytes]:
    """A controller, its test and an object for it."""
    lower = kind.lower()
    plural = re.sub(r"(?<=[^aeiou])y$", "ie", re.sub(r"(s|x|z|ch|sh)$", r"\1e", lower)) + "s"
    values = {"module": module, "Kind": kind, "kind": lower, "plural": plural, "group": group}
    targets = {
        "controller.py": f"{module}.py",
        "test_controller.py": f"test_{module}.py",
        "example.yaml": "example.yaml",
        "README.md": "README.md",
    }
    return {name: _filled(template, values) for template, name in targets.items()}


def image_files() -> dict[str, bytes]:
    """A Dockerfile, and the installed kubebus as a wheel, since no index has that."""
    installed = distribution("kubebus")
    wheel = f"kubebus-{installed.version}-py3-none-any.whl"
    # py-rattler only downloads the local cluster's programs.
    needed = [r for r in installed.requires or () if "extra ==" not in r and "py-rattler" not in r]
    return {
        "Dockerfile": _filled("Dockerfile", {"wheel": wheel}),
        ".dockerignore": _filled("dockerignore", {}),
        "requirements.txt": b"# What your controllers need besides kubebus.\n",
        f"wheels/{wheel}": _wheel(),
        "wheels/requirements.txt": "".join(f"{each}\n" for each in needed).encode(),
        "wheels/constraints.txt": (_deploy_root() / "constraints.txt").read_bytes(),
    }


def chart_files() -> dict[str, bytes]:
    return _files_in(_deploy_root() / "deploy/chart", "chart")


def write_new(folder: Path, files: Mapping[str, bytes]) -> None:
    """Writes all the files, or none if one would replace something else."""
    paths = {folder / name: content for name, content in files.items()}
    for path, content in paths.items():
        if path.exists() and path.read_bytes() != content:
            raise KubebusError(f"{path} exists; move it away, or choose another folder")
    for path, content in paths.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)


def _filled(template: str, values: Mapping[str, str]) -> bytes:
    text = (_TEMPLATES / f"{template}.template").read_text()
    return Template(text).safe_substitute(values).encode()


def _deploy_root() -> Path:
    """An editable install has the checkout above it, and a wheel has copies beside it."""
    above = Path(__file__).parents[2]
    return above if (above / "deploy/chart/Chart.yaml").is_file() else above / _DEPLOY


def _files_in(folder: Path, prefix: str) -> dict[str, bytes]:
    paths = sorted(p for p in folder.rglob("*") if p.is_file() and "__pycache__" not in p.parts)
    return {f"{prefix}/{path.relative_to(folder).as_posix()}": path.read_bytes() for path in paths}


def _wheel() -> bytes:
    installed, root = distribution("kubebus"), _deploy_root()
    info = f"kubebus-{installed.version}.dist-info"
    files = _files_in(root / "deploy/chart", f"{_DEPLOY}/deploy/chart")
    files[f"{_DEPLOY}/constraints.txt"] = (root / "constraints.txt").read_bytes()
    for package in _PACKAGES:
        spec = find_spec(package)
        assert spec and spec.origin
        files |= _files_in(Path(spec.origin).parent, package)
    for name in ("METADATA", "entry_points.txt"):
        files[f"{info}/{name}"] = (installed.read_text(name) or "").encode()
    files[f"{info}/WHEEL"] = _WHEEL
    record = [f"{name},sha256={_digest(content)},{len(content)}" for name, content in files.items()]
    files[f"{info}/RECORD"] = "\n".join([*record, f"{info}/RECORD,,\n"]).encode()
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as wheel:
        for name, content in files.items():
            entry = zipfile.ZipInfo(name)  # Its fixed date makes the wheel repeatable.
            entry.external_attr = 0o100644 << 16
            wheel.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return archive.getvalue()


def _digest(content: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()

"""CI runs no benchmark, so this keeps a change of the library from breaking them unnoticed."""

import sys

from tests.support.tools import ROOT
from tests.support.world import run


async def test_the_benchmarks_load():
    listed = await run(sys.executable, "-m", "bench", "--help", cwd=ROOT)
    assert listed.returncode == 0, listed.stderr
    assert "operator" in listed.stdout

import shutil
import subprocess
from pathlib import Path

import pytest


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not installed")
@pytest.mark.parametrize("name", ["review.yml", "conflicts.yml"])
def test_the_example_workflow_is_clean_under_actionlint(name):
    path = Path(__file__).parents[2] / "docs" / "workflows" / name
    done = subprocess.run(["actionlint", path], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr

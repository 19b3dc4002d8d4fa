import pytest


@pytest.fixture
def change(project):
    """A branch, `feature`, that plants a bug; the target has moved on since."""
    lines = [f"value_{number} = {number}\n" for number in range(1, 17)]
    project.commit({"app.py": "".join(lines), "other.py": "def untouched():\n    return 1\n"})
    lines[11] = "value_12 = 1 / 0\n"
    project.branch("feature", {"app.py": "".join(lines)}, message="Tune the twelfth value")
    project.commit({"later.py": "moved_on = True\n"})
    return project

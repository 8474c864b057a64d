import pytest


class Installation:
    """The path from which a daemon was started, where a test puts other programs."""

    def __init__(self, task, path):
        self.real, self.path = task.cluster.daemon, path
        self.restore()
        task.cluster.daemon = str(path)

    def restore(self):
        self.path.unlink(missing_ok=True)
        self.path.symlink_to(self.real)

    def replace(self, script):
        self.path.unlink()
        self.path.write_text(script)
        self.path.chmod(0o755)


@pytest.fixture
def install(start, tmp_path):
    """As `start`, and the task has an `installation`."""
    def install(settings=""):
        task = start(settings)
        task.installation = Installation(task, tmp_path / "tensorworkerd")
        task.restart(settings)
        return task
    return install

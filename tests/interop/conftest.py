import signal

import pytest

# SIGTERM ends a run as Ctrl-C does, so that the servers and clients it started end with it.
signal.signal(signal.SIGTERM, signal.default_int_handler)


@pytest.fixture
def start(tmp_path):
    """Starts a daemon with the given settings and two serving threads, as a task.Task."""
    from task import DAEMON, Task  # It imports TensorFlow, which the kernel tests do without.
    if not DAEMON:
        pytest.skip("needs the daemon")
    tasks = []

    def start(settings="", jobs=None):
        # On two cores the default is one thread, which would hide races between them.
        if "server = {" not in settings:
            settings += "server = { };"
        settings = settings.replace("server = {", "server = { serving_threads = 2;")
        tasks.append(Task(tmp_path, settings, jobs))
        return tasks[-1]
    yield start
    for task in tasks:
        task.cluster.close()

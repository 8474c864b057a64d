"""Runs a task of a TensorFlow cluster as tensorworkerd. This package imports no TensorFlow.

    if resolver.task_type == "ps":
        tensorworker.serve(resolver)    # was tf.distribute.Server(...).join()
"""

from __future__ import annotations

import os
import re
import subprocess
from typing import NoReturn

from . import _process, _programs, _settings
from ._server import Cluster, Message, Server
from ._settings import Value

__all__ = ["serve"]

_EXIT_CONFIG = 78


def serve(cluster: Cluster | None = None, job_name: str | None = None,
          task_index: int | None = None, protocol: str | None = None,
          config: Message | None = None, start: bool = True, *,
          config_file: str | os.PathLike[str] | None = None, **settings: Value) -> NoReturn:
    """Replaces this process with tensorworkerd, as `tf.distribute.Server(...).join()` would serve.

    The process keeps its id, and its signals and exit status become the daemon's. As with
    `os.execv`, its threads end and no `finally` or `atexit` runs.

    Args:
        cluster: A dict, ClusterSpec, ClusterDef, ServerDef or cluster resolver. By default
            TF_CONFIG names both the cluster and this task.
        job_name: This task's job. By default the resolver's, or the only one.
        task_index: This task's index. By default the resolver's, or the only one.
        protocol: None or "grpc".
        config: A ConfigProto. A field is honoured, has no effect on results, or is refused.
        start: Must be true.
        config_file: A tensorworker.conf to read instead of `settings`, and again at a reload.
        **settings: The groups of tensorworker.conf(5), such as `storage={"roots": ["/models"]}`.

    Raises:
        TypeError, ValueError: An argument is wrong. The process is then as it was.
    """
    if not start:
        raise ValueError("start=False is not supported: serve() starts at once and never returns")
    server = Server.from_arguments(cluster, job_name, task_index, protocol, config)
    text = _settings.render(_settings.with_defaults(settings, server.settings()))
    environment = _programs.daemon_environment()
    if server.jobs is not None:
        environment["TF_CONFIG"] = server.tf_config()

    if config_file is not None and text:
        raise ValueError(f"with config_file, these settings belong in that file:\n{text}")
    if config_file is None and environment.get("TF_CONFIG", "").strip() in ("", "{}"):
        raise ValueError("there is no cluster: pass one to serve(), or set TF_CONFIG")

    with _process.inherited_file(text) as in_memory:
        path = in_memory if config_file is None else os.path.abspath(config_file)
        command = [_programs.DAEMON, "--config", path]
        complaint = _complaint_of(command, environment)
        if complaint:
            raise ValueError(server.reword(re.sub(f"{in_memory}:[0-9]+: ", "", complaint)))
        _process.become(command, environment)


def _complaint_of(command: list[str], environment: dict[str, str]) -> str | None:
    """The daemon is the one judge of its settings, so it is asked while we can still raise."""
    trial = subprocess.run([*command, "--print-config"], env=environment, close_fds=False,
                           stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, errors="replace")
    return trial.stderr.strip() if trial.returncode == _EXIT_CONFIG else None

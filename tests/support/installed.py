"""A Python that has the package `tensorworker`, and a user who runs things with it."""

import json
import os
import subprocess
from pathlib import Path

from cluster import free_address, wait_for_port


class User:
    """Works in `home`, which also gets the admin sockets. `variables` add to the environment."""

    def __init__(self, python, control, home, **variables):
        self.python, self.control, self.home = python, control, Path(home)
        self.cluster = {job: [free_address()] for job in ("ps", "worker", "chief")}
        self.address = self.cluster["ps"][0]
        inherited = {name: value for name, value in os.environ.items()
                     if name not in ("PYTHONPATH", "PYTHONUNBUFFERED", "TF_CONFIG")}
        self.environment = {**inherited, "XDG_RUNTIME_DIR": str(home), **variables}
        self.processes = []

    def tf_config(self, job):
        return json.dumps({"cluster": self.cluster, "task": {"type": job, "index": 0}})

    def log(self, job="ps"):
        return (self.home / f"{job}.log").read_text()

    def start(self, job, *command):
        with open(self.home / f"{job}.log", "w") as log:
            self.processes.append(subprocess.Popen(
                command, cwd=self.home, stdout=log, stderr=log,
                env={**self.environment, "TF_CONFIG": self.tf_config(job)}))
        return self.processes[-1]

    def start_server(self, *command):
        process = self.start("ps", *command)
        try:
            wait_for_port(self.address, process)
        except RuntimeError as error:
            raise RuntimeError(f"{error}\n{self.log()}") from None
        return process

    def serve(self, script):
        return self.start_server(self.python, "-c", f"import tensorworker\n{script}")

    def run(self, *command):
        done = subprocess.run(command, cwd=self.home, env=self.environment, capture_output=True,
                              text=True, timeout=900)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def ask(self, *words):
        return json.loads(self.run(self.control, "--json", *words))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.processes:
            process.kill()
            process.wait()

"""A real standalone master and two workers on loopback, started by pyspark's own scripts."""

import json
import os
import signal
import subprocess
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import psutil
import pyspark

from tests.store.servers import HOST, free_ports

PATIENCE = 600


def wait_for(condition, *processes):
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert all(process.poll() is None for process in processes), "a process ended early"
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


@contextmanager
def process_group(command, log, **options):
    """Yields a process, and in the end kills it with all that it started."""
    with log.open("w") as file:
        process = subprocess.Popen(command, stdout=file, stderr=file, start_new_session=True, **options)
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


class Standalone(ExitStack):
    def __init__(self, folder, environment):
        super().__init__()
        self._folder, (self._port, self._page, *self._worker_pages) = folder, free_ports(4)
        self._environment = environment | {"SPARK_DAEMON_MEMORY": "512m", "SPARK_LOCAL_DIRS": str(folder)}
        self.url = f"spark://{HOST}:{self._port}"

    def start(self):
        self._environment["SPARK_MASTER_OPTS"] = "-Dspark.master.rest.enabled=false"
        master = self._daemon("master.Master", self._page, "--port", self._port)
        wait_for(self._status, master)
        self.workers = [
            self._daemon(
                "worker.Worker",
                page,
                "--cores",
                1,
                "--memory",
                "2g",
                "--work-dir",
                self._folder / str(page),
                self.url,
            )
            for page in self._worker_pages
        ]
        wait_for(lambda: self._status()["aliveworkers"] == 2, master, *self.workers)

    def executors(self):
        return [child for worker in self.workers for child in psutil.Process(worker.pid).children()]

    def _daemon(self, name, page, *arguments):
        command = [Path(pyspark.__file__).parent / "bin" / "spark-class", f"org.apache.spark.deploy.{name}"]
        command += ["--host", HOST, "--webui-port", page, *arguments]
        log = self._folder / f"{name}-{page}.log"
        return self.enter_context(
            process_group(list(map(str, command)), log, env=self._environment, cwd=self._folder)
        )

    def _status(self):
        with (
            suppress(OSError, ValueError),
            build_opener(ProxyHandler({})).open(f"http://{HOST}:{self._page}/json/") as page,
        ):
            return json.load(page)
        return None

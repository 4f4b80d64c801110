"""`pulsemap dev` in a process of its own, on the real clock."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager

import yaml

from pulsemap.aws import Aws

PULSEMAP = [sys.executable, "-m", "pulsemap"]


class Dev:
    out = ""  # What it printed, once it has ended.

    def __init__(self, endpoint, pid):
        self.pid = pid  # Ctrl-C goes here.
        self.aws, self._endpoint = Aws(None, endpoint), endpoint

    def run(self, *arguments, **options):
        environment = os.environ | {"AWS_ENDPOINT_URL": self._endpoint}
        command = [*PULSEMAP, *arguments]
        return subprocess.run(command, env=environment, capture_output=True, text=True, **options)

    def apply(self, *documents):
        done = self.run("apply", "-f", "-", input=yaml.safe_dump_all(documents))
        assert done.returncode == 0, done.stderr


@contextmanager
def running_dev(folder, documents, *options):
    """It must end cleanly on Ctrl-C."""
    (folder / "m.yaml").write_text(yaml.safe_dump_all(documents))
    command, pipe = [*PULSEMAP, "dev", "-f", folder, "--port", "0", *options], subprocess.PIPE
    with subprocess.Popen(command, stdout=pipe, stderr=pipe, text=True) as process:
        try:
            ready = process.stdout.readline()
            assert ready.startswith("ready")
            yield (dev := Dev(ready.split()[-1], process.pid))
            os.kill(dev.pid, signal.SIGINT)
            dev.out, err = process.communicate(timeout=60)
        finally:
            process.kill()
    assert (process.returncode, err) == (0, ""), err

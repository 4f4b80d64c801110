"""Runs the real servers that `make` installs into .venv, unprivileged and on loopback."""

import atexit
import os
import shutil
import signal
import subprocess
import time
from contextlib import suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

import pytest

from tests.support.files import ROOT
from tests.support.ports import free_port, is_listening

NOBODY = 65534
UNPRIVILEGED = {"user": NOBODY, "group": NOBODY, "extra_groups": []} if os.getuid() == 0 else {}


def _is_open(folder):
    return not UNPRIVILEGED or all(each.stat().st_mode & 1 for each in (folder, *folder.parents))


def _open_folder():
    atexit.register(shutil.rmtree, folder := Path(mkdtemp()))
    folder.chmod(0o755)
    return folder


@cache
def debian():
    """Returns the root of Debian's unpacked packages."""
    unpacked = ROOT / ".venv/debian"
    if not shutil.which("apt-get"):
        pytest.skip("MariaDB, Galera and PgBouncer come from Debian's packages")
    return (
        unpacked
        if _is_open(unpacked)
        else shutil.copytree(
            unpacked, _open_folder() / "debian", symlinks=True, copy_function=shutil.copy
        )
    )


@cache
def _programs():
    """Returns their folder, which must be open to `nobody`, although root's clone may not be."""
    installed = ROOT / ".venv/servers"
    if _is_open(installed):
        return installed / "bin"
    # A copy would not do, as Postgres has its path built in. The packages are cached by now.
    folder = _open_folder()
    install = ["micromamba", "create", "--quiet", "--yes", "--offline", "--prefix", folder / "env"]
    packages = ["--override-channels", "-c", "conda-forge", "--file", "requirements/servers.txt"]
    subprocess.run([*install, *packages], cwd=ROOT, check=True, umask=0o022)
    return folder / "env/bin"


class Program:
    """A process that listens on a port, with a folder of its own. `undo` ends it."""

    def __init__(self, undo, address="127.0.0.1", port=None):
        self.address, self.port, self._process = address, port or free_port(), None
        self.folder = Path(undo.enter_context(TemporaryDirectory()))
        undo.callback(self.kill)

    environment = None

    def find(self, name):
        return _programs() / name

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def call(self, *command):
        self.launch(*command)
        assert self.wait() == 0, self.log

    def run(self, *command):
        self.launch(*command)
        self.wait_until(lambda: is_listening(self.port, self.address))

    def launch(self, name, *arguments):
        with (self.folder / "log").open("ab") as log:
            for each in (self.folder, *self.folder.rglob("*")) if UNPRIVILEGED else ():
                os.chown(each, NOBODY, NOBODY)
            self._process = subprocess.Popen(
                [self.find(name), *map(str, arguments)],
                cwd=self.folder,
                env=self.environment,
                stdout=log,
                stderr=log,
                start_new_session=True,
                **UNPRIVILEGED,
            )

    def wait(self):
        return self._process.wait(120)

    def wait_until(self, holds):
        deadline = time.monotonic() + 60
        while not holds():
            assert self._process.poll() is None, self.log[-2000:]
            assert time.monotonic() < deadline, self.log[-2000:]
            time.sleep(0.05)

    def signal(self, number):
        self._process.send_signal(number)

    def kill(self):
        if self._process and self._process.poll() is None:
            # Postgres's way to end at once, with its children. The others have none.
            is_postgres = self._process.args[0].name == "postgres"
            self.signal(signal.SIGQUIT if is_postgres else signal.SIGKILL)
            with suppress(ProcessLookupError):
                self.signal(signal.SIGCONT)
            self.wait()


class FromDebian(Program):
    @property
    def environment(self):
        libraries = (*debian().glob("usr/lib/*-linux-gnu"), *debian().glob("lib/*-linux-gnu"))
        return os.environ | {"LD_LIBRARY_PATH": os.pathsep.join(map(str, libraries))}

    def find(self, name):
        return next(debian().glob(f"usr/*bin/{name}"))


class DnsServer(Program):
    """CoreDNS, with the zone corp.internal."""

    def serve(self, *records):
        self.kill()
        start = "@ 1 IN SOA ns admin 1 60 60 60 1"
        (self.folder / "zone").write_text(
            "\n".join(["$ORIGIN corp.internal.", start, *records, ""])
        )
        (self.folder / "Corefile").write_text(
            f"corp.internal:{self.port} {{\n bind {self.address}\n file zone\n}}\n"
        )
        self.run("coredns", "-quiet")
        return self

    @property
    def server(self):
        return f"{self.address}:{self.port}"

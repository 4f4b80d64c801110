"""Ports for servers that bind late, again after a stop, or on a second address or protocol.

A port from `bind(0)` will not do for those: the kernel may give it to any other socket meanwhile.
"""

import fcntl
import os
import socket
from pathlib import Path
from tempfile import gettempdir

# Below the range from which Linux and macOS choose a port by themselves.
_untried = iter(range(12_000, 32_768))
# Test processes run side by side. Each claims a port by locking that byte of this file.
_CLAIMS = os.open(
    Path(gettempdir(), f"pulsemap-ports-{os.getuid()}"), os.O_CREAT | os.O_WRONLY, 0o600
)


def free_port():
    """Returns a port that is this process's own until it exits."""
    for port in _untried:
        try:
            fcntl.lockf(_CLAIMS, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, port)
            with socket.socket() as trial:
                trial.bind(("", port))  # Fails if any address has the port. Nothing listens.
        except OSError:
            continue
        return port
    raise RuntimeError("the tests have used up their range of ports")


def is_listening(port, address="127.0.0.1"):
    with socket.socket() as client:
        return client.connect_ex((address, port)) == 0

"""Under Lambda's limit of 1,024 descriptors, in a process of its own."""

import json
import socket
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = """
import collections, json, os, resource, sys
from tests.support.servers import probe_all, target
port, count, taken = map(int, sys.argv[1:])
resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))
held = [os.dup(0) for _ in range(taken)]
verdicts = probe_all([target(port)] * count, http={"url": "/"}, timeout=1)
reasons = collections.Counter(each.reason for each in verdicts)
timeouts = [each.latency for each in verdicts if each.reason == "timeout"]
print(json.dumps([reasons, min(timeouts)]))
"""


def probe_a_silent_server(count, taken=0):
    with socket.create_server(("127.0.0.1", 0)) as never_accepts:
        arguments = map(str, (never_accepts.getsockname()[1], count, taken))
        done = subprocess.run(
            [sys.executable, "-c", SCRIPT, *arguments],
            cwd=Path(__file__).parents[2],
            input="",
            capture_output=True,
            text=True,
            timeout=120,
        )
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)


@pytest.mark.integration
def test_2000_silent_targets_give_2000_timeouts_and_each_had_its_full_time():
    reasons, shortest = probe_a_silent_server(2000)
    assert reasons == {"timeout": 2000}
    assert shortest > 0.9


@pytest.mark.integration
def test_running_out_of_descriptors_is_our_fault():
    reasons, _ = probe_a_silent_server(200, taken=950)
    assert reasons.keys() == {"timeout", "prober_error"}

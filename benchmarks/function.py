"""The probe function as a process of its own, from the built bundle: start, memory, scarce CPU."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from statistics import median

from benchmarks import peers
from benchmarks.fleet import fleet
from benchmarks.probes import round_of
from benchmarks.rig import Rig, sqs_event
from pulsemap.cost.bill import ONE_VCPU

BUILD = """
import platform, sys
from pulsemap_cdk.bundle import Bundle
Bundle(platform.machine().replace("aarch64", "arm64"), "3.13").try_bundle(sys.argv[1])
"""
BOTO3 = "import boto3; boto3.client('dynamodb')"
START = "import pulsemap.handlers.probe as function, pulsemap.handlers.runtime as runtime\n"
DISPATCH = START.replace("probe", "dispatch")
CLIENT = "runtime._deployed().context.aws.dynamodb"
INVOKE = """
import json, pathlib, sys, types
context = types.SimpleNamespace(
    function_name="probe", memory_limit_in_mb=512, invoked_function_arn="", aws_request_id="1",
    get_remaining_time_in_millis=lambda: 150_000,
)
for event in json.loads(sys.argv[1]):
    answer = function.handler(event, context)
peak = pathlib.Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
print(json.dumps([answer, int(peak) / 1024]), flush=True)
"""
_PERIOD = 0.02  # Seconds, within which a function gets its share of a CPU.


class Function:
    def __init__(self, bundle, rig):
        self._environment = rig.environment | {"PYTHONPATH": bundle}

    def run(self, code, events=(), share=1.0):
        """Returns its seconds of CPU and its last line. It runs for a share of each period."""
        command = [
            sys.executable,
            "-S",
            "-c",
            f"{code}\nimport os; os._exit(0)",
            json.dumps(events),
        ]
        with tempfile.TemporaryFile("w+") as out:
            process = subprocess.Popen(command, env=self._environment, stdout=out)
            while not (ended := os.wait4(process.pid, os.WNOHANG if share < 1 else 0))[0]:
                time.sleep(_PERIOD * share)
                os.kill(process.pid, signal.SIGSTOP)
                time.sleep(_PERIOD * (1 - share))
                os.kill(process.pid, signal.SIGCONT)
            assert ended[1] == 0
            out.seek(0)
            return ended[2].ru_utime + ended[2].ru_stime, [None, *out][-1]

    def rounds(self, number):
        # Far enough ahead to outlast the slowest start, and near enough not to be a wrong clock.
        slots = (time.time() + 45 + n for n in range(number))
        check = {"check": "default/app000/ready", "shard": 0, "period": 10}
        return [sqs_event(check | {"slot": slot}) for slot in slots]


def start(bundle, target):
    with Rig() as rig:
        rig.apply(fleet(1, 1, target.ports["http"]))
        function = Function(bundle, rig)
        tick = [{"check": "default/app000/ready"}]
        runs = [
            [
                function.run(BOTO3)[0],
                function.run(DISPATCH + CLIENT)[0],
                function.run(DISPATCH + INVOKE, tick)[0],
                function.run(START + CLIENT)[0],
                function.run(START + INVOKE, function.rounds(1))[0],
            ]
            for _ in range(21)
        ]
    boto3, *others = map(median, zip(*runs, strict=True))
    print(f"Start, in CPU: boto3 and a client {boto3:.2f}s")
    names = ("dispatch and its client", "  with its first tick")
    names += ("probe and its client", "  with its first round")
    for name, seconds in zip(names, others, strict=True):
        print(f"  {name} {seconds:.2f}s ({seconds / boto3:.2f}x)")


def memory(bundle, target):
    for protocol in ("http", "https"):
        with Rig() as rig:
            rig.apply(round_of(target, protocol))
            function = Function(bundle, rig)
            with rig.measuring() as used, rig.metered("probe"):
                _, line = function.run(START + INVOKE, function.rounds(5))
        answer, peak = json.loads(line)
        assert answer == {"batchItemFailures": []}
        calls = used["probe"]["calls"] / 5
        print(
            f"Rounds of 500 {protocol} targets: {peak:.0f} MB at most, {calls:g} table calls each"
        )


def scarce_cpu(bundle, target):
    print("500 TLS handshakes on a share of a CPU")
    check, *_ = (
        e["spec"]["healthChecks"][0] for e in round_of(target, "https") if e["kind"] != "Workload"
    )
    one = {"name": "a", "address": "127.0.0.1", "ports": {"http": target.ports["https"]}}
    with Rig() as rig:
        for megabytes in (128, 256, 512):
            event = {"check": check | {"timeout": "1s"}, "targets": [one] * 500}
            started = time.monotonic()
            _, line = Function(bundle, rig).run(START + INVOKE, [event], megabytes / ONE_VCPU)
            verdicts = json.loads(line)[0]["verdicts"]
            false = sum(each["reason"] != "ok" for each in verdicts)
            slowest = max(each["latencyMs"] for each in verdicts)
            print(
                f"  {megabytes} MB: {false} false timeouts at 1s; slowest {slowest:.0f} ms; "
                f"{time.monotonic() - started:.0f}s with the start"
            )


def main():
    with tempfile.TemporaryDirectory() as bundle, peers.nginx() as target:
        # With this Python on the path, the bundle is precompiled as a deploy's would be.
        path = {"PATH": f"{peers.HOME / 'bin'}:{os.environ['PATH']}"}
        build = [".venv/bin/python", "-c", BUILD, bundle]
        subprocess.run(build, env=os.environ | path, check=True, capture_output=True)
        for measure in (start, memory, scarce_cpu):
            measure(bundle, target)

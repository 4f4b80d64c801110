"""One function as a process of its own. It reads a line for each event, and answers with a line."""

import json
import logging
import os
import sys
import time
from importlib import import_module
from pathlib import Path

from aws_lambda_powertools import Logger

from benchmarks.scripted import Scripted, ScriptedContext
from pulsemap import wiring
from pulsemap.handlers.runtime import Runtime
from pulsemap.local.isolation import clients_for


class Log(logging.Handler):
    """Counts the bytes of the log, and hands each error to `complain`."""

    def __init__(self, counts, complain):
        super().__init__()
        self._counts, self._complain = counts, complain

    def emit(self, record):
        self._counts["log bytes"] += len(self.format(record))
        if record.levelno >= logging.ERROR:
            self._complain(f"{record.getMessage()}: {sys.exception()!r}")


def main(function, cpu_cost, call_cost):
    """The costs are the modelled seconds for a second of CPU, and for a call."""
    handle = import_module(f"pulsemap.handlers.{function}").handle
    aws, calls, errors, request = clients_for(os.environ["AWS_ENDPOINT_URL"]), [], [], {}
    aws.session.events.register("before-send", lambda **_: calls.append(None))
    aws.client("dynamodb")
    settings = wiring.Settings.from_environment(os.environ)
    context = ScriptedContext(aws, settings, lambda: request["now"], Scripted())
    log = Log({"log bytes": 0}, errors.append)
    runtime = Runtime(context, Logger(service=function, logger_handler=log), json.dumps)

    def time_left():
        spent = (time.process_time() - started) * cpu_cost + len(calls) * call_cost
        return wiring.FUNCTIONS[function].timeout - spent

    for line in sys.stdin:
        started, answer = time.process_time(), None
        request = json.loads(line)
        try:
            answer = handle(request.pop("event"), runtime, time_left)
        except Exception as error:
            errors.append(repr(error))
        peak = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
        used = {"cpu": time.process_time() - started, "megabytes": int(peak) / 1024}
        print(json.dumps({"answer": answer, "errors": errors, **used}), flush=True)
        calls.clear()
        errors.clear()


if __name__ == "__main__":
    main(sys.argv[1], *map(float, sys.argv[2:]))

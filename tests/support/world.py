"""The embedded AWS on a clock that tests turn by hand, with every call on record."""

import io
import json
import logging
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from http.client import HTTPConnection
from types import SimpleNamespace
from unittest.mock import patch
from urllib.parse import urlsplit

from botocore.awsrequest import AWSResponse
from werkzeug.test import create_environ, run_wsgi_app

from pulsemap import wiring
from pulsemap.inventory.catalog import Catalog
from pulsemap.local.web import WebServer
from pulsemap.model.resource import Ref
from pulsemap.reports.overview import Overview
from tests.support.documents import checks, parsed, sinks, workload
from tests.support.ports import free_port
from tests.support.quick_moto import speed_up
from tests.support.witness import Witness

SERVING = ("HEALTHY", "InService", "healthy")
OUT = ("UNHEALTHY", "not registered", "not registered")
GONE = ("not registered",) * 3
SINK_SERVICES = ("servicediscovery", "elb", "elbv2", "route53")


class Clock:
    def __init__(self):
        self.now = 1_800_000_000.0

    def __call__(self):
        return self.now


@dataclass(frozen=True)
class Call:
    function: str
    service: str
    operation: str
    params: dict

    @property
    def writes(self):
        return not self.operation.startswith(("Get", "List", "Describe", "Query", "BatchGet"))

    @property
    def partition(self):
        params = self.params
        for request in params.get("RequestItems", {}).values():
            params = {"Key": request["Keys"][0]} if "Keys" in request else request[0]["PutRequest"]
        key = params.get("Item") or params.get("Key")
        value = key["pk"] if key else params.get("ExpressionAttributeValues", {}).get(":pk")
        return value and value["S"]


class Log(logging.Handler):
    def __init__(self):
        super().__init__()
        self.records = []

    def emit(self, record):
        self.records.append(record)


class _Body(io.BytesIO):
    def stream(self):
        yield self.getvalue()


class World:
    def __init__(self, undo, probe_concurrency=None, **stack):
        from pulsemap.local.embedded import embedded_aws

        speed_up()
        self.undo = undo
        given = partial(wiring.concurrency, given=probe_concurrency)
        undo.enter_context(patch.object(wiring, "concurrency", given))
        # botocore's back-off after a throttled call would take real time, and gain no tokens.
        undo.enter_context(patch("botocore.endpoint.time", SimpleNamespace(sleep=lambda _: None)))
        self.clock, self.log, self.metrics = Clock(), Log(), []
        self.local = undo.enter_context(
            embedded_aws(clock=self.clock, log=self.log, emit=self.metrics.append, **stack)
        )
        self.context, self.aws = self.local.context, self.local.context.aws
        self.table = self.context.table
        self.calls, self.delivered, self.servers, self.ids = [], [], {}, {}
        self.lose = lambda delivery: False
        self.expect_errors = False
        self._function, self._refusals = None, []
        create = self.aws.create_client

        def watched(client):
            client.meta.events.register("before-parameter-build", self._record)
            client.meta.events.register("before-call", self._interfere)
            client.meta.events.register("before-send", self._skip_the_socket)
            return client

        for client in self.aws._clients.values():
            watched(client)
        self.aws.create_client = lambda *given, **options: watched(create(*given, **options))

    def _skip_the_socket(self, request, **_):
        """It saves a third of the time. The command line and `dev` still use the socket."""
        headers = {k: v.decode() if isinstance(v, bytes) else v for k, v in request.headers.items()}
        url = urlsplit(request.url)
        environ = create_environ(
            url.path,
            self.local.server.endpoint,
            url.query,
            request.method,
            headers=headers,
            data=request.body,
        )
        body, status, answer = run_wsgi_app(self.local.server.app, environ, buffered=True)
        return AWSResponse(request.url, int(status[:3]), dict(answer), _Body(b"".join(body)))

    def _record(self, params, model, context, **_):
        context["call"] = Call(self._function, model.service_model.service_name, model.name, params)
        if self._function:
            self.calls.append(context["call"])

    def _interfere(self, context, **_):
        call = context["call"]
        for matches, code, message in self._refusals if call.function else ():
            if matches(call):
                error = {"Error": {"Code": code, "Message": message}}
                return AWSResponse("", 400, {}, None), error
        return None

    @contextmanager
    def refusing(self, matches, code="ThrottlingException", message="by the test"):
        self._refusals.append((matches, code, message))
        yield
        self._refusals.pop()

    @contextmanager
    def acting_as(self, function):
        before, self._function = self._function, function
        try:
            yield
        finally:
            self._function = before

    def apply(self, *documents):
        self.ids |= self.local.apply(parsed(*documents))
        self.settle()

    def delete(self, kind, name):
        list(
            Catalog(self.context, "the test").remove(
                [Ref(kind, "" if kind == "Node" else "default", name)]
            )
        )
        self.settle()

    def start(self, name):
        self.servers[name] = WebServer(port=free_port())
        self.undo.callback(self.servers[name].stop)
        return self.servers[name].port

    def open_shop(self, size, check=None, **settings):
        names = [f"web-{n}" for n in range(1, size + 1)]
        workloads = [workload(name, self.start(name)) for name in names]
        self.apply(check or checks(), *workloads, *sinks(**settings))

    def deliver(self, delivery):
        self.delivered.append(delivery)
        with self.acting_as(delivery.function):
            return self.local.pump.deliver(delivery)

    def settle(self):
        for _ in range(500):
            deliveries = self.local.pump.poll()
            if not deliveries:
                errors = [r for r in self.log.records if r.levelno >= logging.ERROR]
                assert self.expect_errors or not errors, self.log.format(errors[0])
                return
            for delivery in deliveries:
                if self.lose(delivery):
                    delivery.acknowledge({"batchItemFailures": []})
                else:
                    self.deliver(delivery)
        raise AssertionError("the pipeline keeps waking itself")

    def run(self, seconds):
        for _ in range(int(seconds)):
            self.clock.now += 1
            self.settle()

    def skip(self, minutes):
        """Quicker than `run`, for checks with an interval of 30 s or more."""
        for _ in range(int(minutes * 2)):
            self.clock.now += 30
            self.settle()

    def view(self):
        ports = {name: server.port for name, server in self.servers.items()}
        return Witness(self.aws, self.ids, ports).view()

    def serving(self):
        """The workloads that get traffic. All three sinks must agree."""
        view = self.view()
        for states in view.values():
            assert len({state == good for state, good in zip(states, SERVING, strict=True)}) == 1
        return sorted(name for name, states in view.items() if states == SERVING)

    def status(self, kind, name="web"):
        documents = Overview(self.context).documents(kind)
        return next(each["status"] for each in documents if each["metadata"]["name"] == name)

    def api(self, method, path, body=None):
        """Over HTTP, as a caller of `pulsemap dev` would. Returns the status and the answer."""
        connection = HTTPConnection(self.local.server.endpoint.removeprefix("http://"))
        with closing(connection), self.acting_as("api"):
            data = json.dumps(body) if isinstance(body, dict | list) else body
            connection.request(method, f"/v1/namespaces/{path}", data)
            reply = connection.getresponse()
            return reply.status, json.load(reply)

    def history(self, name=""):
        return self.table.history.read(0, name and f"Workload/default/{name}")

    def id_of(self, kind, name="web"):
        return self.ids[Ref(kind, "default", name)]

    def sink_writes(self):
        return [call for call in self.calls if call.service in SINK_SERVICES and call.writes]

    def table_writes(self, partition):
        return [call for call in self.calls if call.writes and call.partition == partition]

    def metric(self, name):
        return [value for record in self.metrics for value in record.get(name, [])]


@contextmanager
def open_world(**stack):
    with ExitStack() as undo:
        yield World(undo, **stack)

"""An HTTP updater, on PaperLB's wire protocol: POST the whole list, and DELETE at the end.

An updater cannot be read, so the last-applied records stand in for its listing, and each sweep
sends the list again.
"""

import json
from collections.abc import Sequence
from functools import partial

from pulsemap.model.definitions.expectation import HttpExpectation
from pulsemap.model.definitions.http import HttpCheck
from pulsemap.model.endpoint import Endpoint, Listed, Listing, Observed
from pulsemap.model.health import Reason
from pulsemap.model.kinds.checks import HealthCheck
from pulsemap.model.kinds.sink import Sink
from pulsemap.model.kinds.updater import LoadBalancer, upstream_server
from pulsemap.model.kinds.workload import Workload
from pulsemap.model.records.sink_state import Change, LastApplied, SinkState
from pulsemap.sinks.base import Adapter, Call, SinkError
from pulsemap.sinks.clients import Clients

_RESEND_AFTER = 50  # Seconds: less than between two sweeps.
# After any of these failures, the updater is known to have kept its old list.
_NOT_SENT = {Reason.REFUSED, Reason.DNS, Reason.TLS, Reason.PROBER_ERROR}
_NOT_APPLIED = _NOT_SENT | {Reason.STATUS, Reason.REDIRECT}
_ON_REDIRECTS = (
    "Only 307 and 308 are followed, as other redirects drop the body. "
    "Give httpUpdater.url the final URL."
)


class _Delivery(HttpCheck):
    followed = (307, 308)


def _was_sent(applied: LastApplied) -> bool:
    """Returns whether the endpoint is in the updater's list.

    A change that may have arrived counts as made. Otherwise the next list would silently undo it.
    """
    return applied.action.adds if applied.action else applied.idle_since is None


class Updater(Adapter):
    swaps = sends_whole_list = True

    def __init__(self, clients: Clients, state: SinkState, sink: Sink | None) -> None:
        super().__init__(clients, state, sink)
        self._now = clients.clock()
        self._backend, _, self._url = state.aws_id.partition(" ")
        self._servers = {e.endpoint.key: e.endpoint for e in state.last_applied if _was_sent(e)}
        self._failure: SinkError | None = None
        self.at_provider = {"phase": "PENDING", "targetCount": 0, **state.at_provider}
        if isinstance(sink, LoadBalancer) and (spec := sink.spec):
            settings = {"host": spec.host, "port": spec.port, "protocol": spec.protocol}
            if any(self.at_provider.get(key) != value for key, value in settings.items()):
                self.at_provider |= {**settings, "phase": "PENDING"}

    @property
    def is_pending(self) -> bool:
        return self.at_provider["phase"] == "PENDING"

    @staticmethod
    def steady_calls(members: int) -> tuple[int, int]:
        return 0, 1  # The list is sent again, and the time of that is stored.

    def read(self) -> Listing:
        listed = {key: Listed(each, Observed.SERVING) for key, each in self._servers.items()}
        return Listing(listed, can_mark_unhealthy=False, may_be_empty=False, lag=1)

    def endpoint(self, workload: Workload, port: int | str | None) -> Endpoint:
        return upstream_server(workload, port)

    def refresh(self) -> None:
        sent_at = self.at_provider.get("sentAt")
        fresh = isinstance(sent_at, int | float) and abs(self._now - sent_at) < _RESEND_AFTER
        if self._servers and (self.is_pending or not fresh):
            self._post(())

    def remove(self) -> None:
        self._send("DELETE", {"backendName": self._backend})

    def _calls(self, changes: Sequence[Change]) -> list[Call]:
        return [Call(changes, partial(self._post, changes))]

    def _post(self, changes: Sequence[Change]) -> dict[str, object]:
        servers = self._servers | {c.endpoint.key: c.endpoint for c in changes if c.action.adds}
        for change in changes:
            if not change.action.adds:
                servers.pop(change.endpoint.key, None)
        if not servers:
            hint = "Add another target, or delete the LoadBalancer."
            raise SinkError("EmptyList", f"an updater is never sent an empty list. {hint}")
        self.at_provider["phase"] = "PENDING"
        body = {
            "backendName": self._backend,
            "lbPort": self.at_provider["port"],
            "lbProtocol": self.at_provider["protocol"],
            "upstreamServers": [{"host": e.id, "port": e.port} for _, e in sorted(servers.items())],
            "proxyTimeoutSeconds": 0,
            "proxyConnectTimeoutSeconds": 0,
        }
        self._send("POST", body)
        self._servers = servers
        self.at_provider |= {"phase": "READY", "targetCount": len(servers), "sentAt": self._now}
        return {}

    def _send(self, method: str, body: object) -> None:
        if self._failure is None:  # Stop after a failure, so a sync waits for one timeout at most.
            already_done = [404] if method == "DELETE" else []
            http = _Delivery(
                url=self._url,
                method=method,
                header={"Content-Type": "application/json"},
                body=json.dumps(body),
                expect=HttpExpectation(status=(*range(200, 300), *already_done)),
            )
            verdict = self._clients.request(HealthCheck(name="updater", http=http, timeout=10))
            if verdict.reason is Reason.OK:
                return
            message = verdict.output
            if verdict.reason is Reason.REDIRECT:
                message = f"{message.rstrip('.')}. {_ON_REDIRECTS}"
            self._failure = SinkError("UpdaterFailed", message, verdict.reason in _NOT_APPLIED)
        raise self._failure

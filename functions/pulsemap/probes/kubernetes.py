"""A Kubernetes cluster: critical if its API server is unavailable, a warning if a node is."""

import json
import re
import ssl
from contextlib import suppress
from dataclasses import replace
from typing import Any
from urllib.parse import urlencode

from pulsemap.model.base import printable
from pulsemap.model.health import Reason, Verdict, critical, passing, prober_error, warning
from pulsemap.model.records.cluster import ClusterInfo, Sighting
from pulsemap.model.target import Target
from pulsemap.probes.clusters import prepare
from pulsemap.probes.dial import Dial
from pulsemap.probes.echoes import without
from pulsemap.probes.engine import dialling
from pulsemap.probes.failure import Failure, verdict_for
from pulsemap.probes.http_reply import Reply
from pulsemap.probes.http_request import Request, send
from pulsemap.probes.kubeconfig import Access
from pulsemap.probes.search import Capture

_PAGE = 200  # Nodes. Only one page is in memory at a time.
_MOST_NAMED = 10
_PRESSURES = ("DiskPressure", "MemoryPressure", "PIDPressure", "NetworkUnavailable")
_DOMAINS = ("topology.kubernetes.io", "failure-domain.beta.kubernetes.io")
_REGION_LABELS = [f"{domain}/{scope}" for scope in ("region", "zone") for domain in _DOMAINS]


async def probe(access: Access, target: Target, dial: Dial) -> Verdict:
    dial.doing = access.server.netloc
    try:
        await _get(access, dial, "/healthz")
    except ssl.SSLCertVerificationError as error:  # Most likely the kubeconfig's CA is out of date.
        return prober_error(verdict_for(error).output)

    survey = _NodeSurvey()
    try:
        await survey.list_nodes(access, dial)
    except Failure as failure:
        survey.failure = failure.verdict
    except OSError as error:
        survey.failure = verdict_for(error)
    except (ValueError, LookupError, TypeError, AttributeError):
        survey.failure = critical(Reason.PROTOCOL, "the reply is not a list of nodes")

    # The version is read last, and a failure to read it does not change the verdict.
    dial.settle(survey.verdict())
    with suppress(Failure, OSError, ValueError, LookupError, TypeError):
        version = json.loads(await _get(access, dial, "/version"))["gitVersion"]
        survey.info = survey.info.revised(version=_brief(access, version))
    return survey.verdict()


async def _get(access: Access, dial: Dial, path: str, query: str = "") -> bytearray:
    url = access.server._replace(path=access.server.path.rstrip("/") + path, query=query)
    headers = {"Accept": "application/json, */*"}
    headers |= {"Authorization": access.authorization} if access.authorization else {}
    body = Capture()
    reply = Reply(body)
    dial.close()
    connection = await send(Request("GET", url, headers), reply, access.tls, dial)
    with suppress(OSError):
        while not reply.ended and await connection.more():
            pass
    if reply.status in (401, 403):
        what = "are not accepted" if reply.status == 401 else "may not read it"
        raise Failure(prober_error(f"{path} answered {reply.status}: the credentials {what}"))
    if reply.status != 200:
        failed = re.findall(rb"^\[-\]([\w/-]{1,40}) failed", body.data, re.MULTILINE)
        detail = f" ({_brief(access, b', '.join(failed[:5]).decode())} failed)" if failed else ""
        output = f"{path} answered {reply.status}, expected 200{detail}"
        raise Failure(critical(Reason.STATUS, output))
    return body.data


class _NodeSurvey:
    def __init__(self) -> None:
        self.info = ClusterInfo()
        self.failure: Verdict | None = None
        self._total, self._unhealthy = 0, 0
        self._named: list[str] = []

    async def list_nodes(self, access: Access, dial: Dial) -> None:
        # Send no resourceVersion, or the server's cache would answer even while etcd is down.
        query: dict[str, object] = {"limit": _PAGE}
        self.failure = critical(Reason.TIMEOUT, f"the list did not end in {dial.limit}")
        dial.settle(self.verdict())
        while True:
            page = json.loads(await _get(access, dial, "/api/v1/nodes", urlencode(query)))
            for node in page["items"] or ():
                self._count(access, node)
            query["continue"] = page.get("metadata", {}).get("continue")
            del page
            if not query["continue"]:
                self.failure = None
                return

    def _count(self, access: Access, node: dict[str, Any]) -> None:
        if not self._total:
            labels = node["metadata"].get("labels") or {}
            cloud = (node.get("spec", {}).get("providerID") or "").partition("://")[0]
            region = next((labels[key] for key in _REGION_LABELS if labels.get(key)), "<unknown>")
            cloud, region = _brief(access, cloud or "<unknown>"), _brief(access, region)
            self.info = ClusterInfo(cloud=cloud, region=region)
        self._total += 1
        conditions = node.get("status", {}).get("conditions") or ()
        states = {each["type"]: each["status"] for each in conditions}
        faults = [] if states.get("Ready") == "True" else ["not Ready"]
        faults += [type_ for type_ in _PRESSURES if states.get(type_, "False") != "False"]
        if faults:
            self._unhealthy += 1
            if len(self._named) < _MOST_NAMED:
                name = _brief(access, node["metadata"]["name"])
                self._named.append(f"{name} ({', '.join(faults)})")

    def verdict(self) -> Verdict:
        ready: bool | None
        if self.failure:
            ready, message = None, f"nodes cannot be listed: {self.failure.output}"
            ours = self.failure.reason is Reason.PROBER_ERROR
            verdict = prober_error(message) if ours else warning(Reason.UNCONFIRMED, message)
        elif self._unhealthy:
            more = self._unhealthy - len(self._named)
            names = ", ".join(self._named) + (f" and {more} more" if more else "")
            ready, message = False, f"unhealthy nodes: {names}"
            verdict = warning(Reason.STATUS, message)
        else:
            # The message has no count, or a cluster that scales would cause a write every round.
            ready, message = True, "every node is ready"
            verdict = passing(message)
        seen = Sighting(every_node_ready=ready, message=printable(message), info=self.info)
        return replace(verdict, cluster=seen)


def _brief(access: Access, value: object) -> str:
    """Makes the server's text safe to show: redacted, printable and short."""
    return printable(without(access.credential, str(value), "(the credential)"))[:100]


probe_all = dialling(probe, prepare)

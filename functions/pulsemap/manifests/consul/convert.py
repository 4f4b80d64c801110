"""Reads Consul's files, and writes the manifests that replace them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any

from pulsemap.manifests.consul.checks import Credential, with_secrets
from pulsemap.manifests.consul.envelopes import Definitions
from pulsemap.manifests.consul.owners import SERVICE_LABEL, Owner, Owners
from pulsemap.manifests.consul.report import Report
from pulsemap.manifests.consul.values import tidy_name
from pulsemap.manifests.document import API_VERSION
from pulsemap.manifests.sources import read_sources
from pulsemap.manifests.syntax import parse

Manifest = dict[str, Any]


def convert(paths: Iterable[str], addresses: Sequence[str]) -> tuple[list[Manifest], Report]:
    found = Definitions()
    problems, report = found.remarks.problems, Report(found.remarks.notices)
    for file, text in sorted(read_sources(paths, problems, (".json", ".hcl"))):
        for line, data in parse(file, text, found.remarks):
            found.add(data, file, line)
    owners = None if problems else Owners(found, addresses, report)
    if problems or owners is None:
        raise found.remarks.failure()
    return list(_Writer(owners, report).manifests()), report


def _manifest(kind: str, name: str, namespace: str, spec: Manifest, **more: object) -> Manifest:
    inside = {} if namespace in ("", "default") else {"namespace": namespace}
    metadata = {"name": name, **inside, **more}
    return {"apiVersion": API_VERSION, "kind": kind, "metadata": metadata, "spec": spec}


class _Writer:
    def __init__(self, owners: Owners, report: Report) -> None:
        self._owners, self._report = owners, report
        self._taken: dict[tuple[str, str], set[str]] = defaultdict(set)
        self._secrets: dict[tuple[str, str, Credential], str] = {}

    def manifests(self) -> Iterator[Manifest]:
        services: dict[tuple[str, str], list[Owner]] = defaultdict(list)
        for owner in (*self._owners.nodes.values(), *self._owners.workloads):
            services[owner.namespace, owner.service].append(owner)
        for _, owners in sorted(services.items()):
            groups: dict[str, list[Owner]] = defaultdict(list)  # Owners whose checks are equal.
            for owner in owners:
                if owner.address:
                    yield from self._owner(owner)
                if owner.checks:
                    settings = [self._settings(owner, check) for _, check in owner.checks]
                    groups[repr(settings)].append(owner)
            for group in groups.values():
                yield self._checks(group, everyone=len(group) == len(owners))

    def _name(self, kind: str, namespace: str, text: str) -> str:
        taken = self._taken[kind, namespace]
        taken.add(name := tidy_name(text, taken))
        return name

    def _owner(self, owner: Owner) -> Iterator[Manifest]:
        spec: Manifest = {"address": owner.address}
        if not owner.service:
            yield _manifest("Node", owner.name, "", spec)
        else:
            node = self._owners.nodes.get(owner.host)
            spec |= {"ports": {"main": int(owner.port)}} if owner.port else {}
            spec |= {"node": node.name} if node else {}
            yield _manifest("Workload", owner.name, owner.namespace, spec, labels=owner.labels)
        if owner.maintenance is not None:
            kind = "HealthStatus" if owner.service else "NodeHealthStatus"
            status = {"owner": owner.name, "type": "maintenance", "status": "maintenance"}
            status["description"] = owner.maintenance
            yield _manifest(kind, f"{owner.name}.maintenance", owner.namespace, status)

    def _checks(self, group: list[Owner], everyone: bool) -> Manifest:
        first, checks = group[0], []
        selector: Manifest = {"names": [each.name for each in group]}
        if everyone and first.service:
            selector = {"labels": {SERVICE_LABEL: first.service}}
        named = first.service if everyone or group[1:] else first.name
        name = self._name("HealthChecks", first.namespace or "default", named or "nodes")
        for position, (_, settings) in enumerate(first.checks):
            sources = [check for each in group if (check := each.checks[position][0])]
            titles = Counter(check.title for check in sources)
            # If the instances have different ids for this check, name it after its type.
            shared = next(iter(titles)) if len(titles) == 1 else ""
            title = (shared or next(iter(settings))) if sources else "unconverted"
            written = self._settings(first, settings)
            checks.append({"name": self._name(name, first.namespace, title), **written})
            for header, value in written.get("http", {}).get("header", {}).items():
                if isinstance(value, dict):
                    why = f"create the secret {value['secretRef']['name']} with {header}'s value"
                    for check, owner in zip(sources, group, strict=True):
                        self._report.record(check, owner.name, why)
        spec = {"workloads" if first.service else "nodes": selector, "healthChecks": checks}
        return _manifest("HealthChecks", name, first.namespace, spec)

    def _settings(self, owner: Owner, check: Manifest) -> Manifest:
        return with_secrets(check, partial(self._secret, owner.service or "nodes"))

    def _secret(self, service: str, header: str, credential: Credential) -> str:
        """Returns a secret's name for each distinct value. The name reveals nothing of it."""
        key = service, header.lower(), credential
        if key not in self._secrets:
            self._secrets[key] = f"consul/{service}/{self._name('secret', service, header.lower())}"
        return self._secrets[key]

"""Short ways to write manifests."""

import re

import yaml

from pulsemap.manifests.load import Manifests
from pulsemap.model.kinds.checks import HealthCheck
from tests.support.files import ROOT


def document(kind, name, /, labels=None, **spec):
    metadata = {"name": name, **({"labels": labels} if labels else {})}
    return {"apiVersion": "pulsemap/v1", "kind": kind, "metadata": metadata, "spec": spec}


def recipe(title):
    """Returns the text of the checks under this heading of docs/databases.md."""
    page = (ROOT / "docs/databases.md").read_text()
    return re.search(rf"### {title}\n.*?```yaml\n(.*?)```", page, re.DOTALL)[1]


def parsed(*documents):
    manifests = Manifests()
    for each in documents:
        manifests.add(each, "test")
    manifests.resolve()
    manifests.verify(existing=None)
    return manifests.resources


def checks(name="web", select="web-", **check):
    check = {"name": "ready", "interval": "5s", "failuresBeforeCritical": 2, **check}
    if not check.keys() & {"osService", *HealthCheck.definitions()}:
        check["http"] = {"url": "/healthz"}
    return document("HealthChecks", name, workloads={"prefixes": [select]}, healthChecks=[check])


def workload(name, port, labels=None, **spec):
    number = int(name.rpartition("-")[2])
    spec = {
        "address": "127.0.0.1",
        "ports": {"http": port},
        "instanceId": f"i-{number:017x}",
    } | spec
    return document("Workload", name, labels, **spec)


def sinks(**settings):
    web = {"workloads": {"prefixes": ["web-"]}, **settings}
    listener = {"protocol": "HTTP", "loadBalancerPort": 80, "instancePort": 8080}
    return [
        document("CloudMapNamespace", "shop", type="HTTP"),
        document("Service", "web", namespaceRef={"name": "shop"}, **web),
        document("ELB", "web", availabilityZones=["us-east-1a"], listeners=[listener], **web),
        document("TargetGroup", "web", **web),
    ]


# Manifests that need rights of their own.
NEEDY = [
    document("Plant", "by-eks", eks={"clusterName": "prod"}, interval="1h"),
    document("Plant", "by-secret", secretRef={"name": "kubeconfig"}, interval="1h"),
    checks(
        "keyed", "web-3", http={"url": "/", "header": {"X-Key": {"secretRef": {"name": "api"}}}}
    ),
    checks("unit", "web-3", osService={"address": "nginx"}, interval="60s"),
]


def adopted_elb():
    return document("ELB", "theirs", adopt=True, discover=True)


def edge(url, names=("web-1",)):
    return document(
        "LoadBalancer", "edge", httpUpdater={"url": url}, port=80, workloads={"names": list(names)}
    )


APP = """\
apiVersion: pulsemap/v1
kind: App
metadata: {{name: app-{n}}}
spec:
  discovery: {{autoScaling: {{groupName: app-{n}, drain: 5m}}, ports: {{http: 8080}}}}
  healthChecks: [{{name: ready, http: {{url: /healthz}}, interval: 30s}}]
  sinks:
    - targetGroup: {{arn: "{arn}", mode: gate}}
    - recordSet: {{hostedZoneId: Z0123456789, name: app-{n}.corp.internal}}
"""


def app_text(n):
    """A service with a group, a check, a target group and a record."""
    arn = f"arn:aws:elasticloadbalancing:us-east-1:123456789012:targetgroup/app-{n}/{n:016}"
    return APP.format(n=n, arn=arn)


def app(n):
    return yaml.safe_load(app_text(n))

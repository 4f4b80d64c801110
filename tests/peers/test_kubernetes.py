"""A real kube-apiserver and etcd on loopback, as a Plant. Run by `make peers`."""

import json
import os
import ssl
import subprocess
import urllib.request
from contextlib import suppress

import pytest

from tests.support import kubernetes as k8s
from tests.support.kubernetes import CA, Garden, kubeconfig, node
from tests.support.ports import free_port
from tests.support.waiting import eventually


class ControlPlane:
    def __init__(self, folder):
        self.folder, self.processes = folder, {}
        self.port, client, peer = free_port(), free_port(), free_port()
        certificate = CA.issue_cert("127.0.0.1")
        certificate.cert_chain_pems[0].write_to_path(folder / "cert.pem")
        certificate.private_key_pem.write_to_path(folder / "key.pem")
        (folder / "tokens.csv").write_text(
            f"{k8s.TOKEN},admin,1,system:masters\n{k8s.BLIND_TOKEN},blind,2\n"
        )
        self._trust = ssl.create_default_context(cadata=CA.cert_pem.bytes().decode())
        self._flags = {
            "etcd": {
                "data-dir": "etcd",
                "listen-client-urls": f"http://127.0.0.1:{client}",
                "advertise-client-urls": f"http://127.0.0.1:{client}",
                "listen-peer-urls": f"http://127.0.0.1:{peer}",
            },
            "kube-apiserver": {
                "bind-address": "127.0.0.1",
                "advertise-address": "127.0.0.1",
                "secure-port": self.port,
                "endpoint-reconciler-type": "none",
                "etcd-servers": f"http://127.0.0.1:{client}",
                "authorization-mode": "RBAC",
                "token-auth-file": "tokens.csv",
                "tls-cert-file": "cert.pem",
                "tls-private-key-file": "key.pem",
                "service-account-key-file": "key.pem",
                "service-account-signing-key-file": "key.pem",
                "service-account-issuer": "https://127.0.0.1",
            },
        }

    def start(self):
        for name, flags in self._flags.items():
            command = [
                f"{os.environ['PEERS']}/bin/{name}",
                *(f"--{k}={v}" for k, v in flags.items()),
            ]
            with (self.folder / f"{name}.log").open("a") as log:
                self.processes[name] = subprocess.Popen(
                    command, cwd=self.folder, stdout=log, stderr=log
                )
        eventually(self.is_ready, True, 120)

    def stop(self, *names):
        for process in (self.processes[name] for name in names or self.processes):
            process.kill()
            process.wait()

    def call(self, method, path, body=None):
        headers = {"Authorization": f"Bearer {k8s.TOKEN}", "Content-Type": "application/json"}
        request = urllib.request.Request(
            f"https://127.0.0.1:{self.port}{path}",
            body and json.dumps(body).encode(),
            headers,
            method=method,
        )
        with urllib.request.urlopen(request, context=self._trust, timeout=10) as answer:
            return answer.read()

    def is_ready(self):
        with suppress(OSError):
            return self.call("GET", "/readyz") == b"ok"


@pytest.fixture
def cluster(tmp_path):
    plane = ControlPlane(tmp_path)
    try:
        plane.start()
        yield plane
    finally:
        plane.stop()


def test_the_life_of_a_cluster(world, cluster):
    for number in range(210):
        cluster.call("POST", "/api/v1/nodes", node(number))
    garden = Garden(world, kubeconfig(cluster.port))
    assert garden.later() == k8s.WELL
    assert garden.status["clusterInfo"]["kubernetes"]["version"].startswith("v1.34")

    cluster.call("POST", "/api/v1/nodes", node(999, DiskPressure="True"))
    assert garden.later() == k8s.DEGRADED
    assert "node-0999 (DiskPressure)" in garden.status["conditions"][1]["message"]
    cluster.call("DELETE", "/api/v1/nodes/node-0999")
    assert garden.later() == k8s.WELL

    garden.use(kubeconfig(cluster.port, {"token": "wrong"}))
    assert garden.later() == k8s.WRONG_TOKEN
    garden.use(kubeconfig(cluster.port, {"token": k8s.BLIND_TOKEN}))
    assert garden.later() == k8s.BLIND

    garden.use(kubeconfig(cluster.port))
    assert garden.later() == k8s.WELL
    cluster.stop("etcd")
    assert garden.later() == k8s.DOWN
    assert "etcd failed" in garden.status["conditions"][0]["message"]
    cluster.stop("kube-apiserver")
    assert garden.later() == k8s.DOWN
    assert "connection refused" in garden.status["conditions"][0]["message"]
    cluster.start()
    assert garden.later() == k8s.WELL

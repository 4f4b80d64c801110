"""A real nginx behind a small updater, steered by the real handlers. Run by `make peers`."""

import json
import os
import signal
import subprocess
import urllib.request

from pulsemap.local.embedded import embedded_aws
from tests.support.documents import checks, document, parsed, workload
from tests.support.ports import free_port
from tests.support.servers import reply
from tests.support.waiting import eventually

# nginx heeds `user` only when it is started as root.
CONFIG = """user root; daemon off; pid nginx.pid; error_log stderr; events {{}}
http {{
  access_log off;
  client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp;
  uwsgi_temp_path tmp; scgi_temp_path tmp;
  upstream pool {{ {servers} }}
  server {{ listen 127.0.0.1:{port}; location / {{ proxy_pass http://pool; }} }}
}}"""


class Nginx:
    def __init__(self, folder):
        self.folder, self.process = folder, None

    def update(self, request):
        wanted = json.loads(request.partition(b"\r\n\r\n")[2])
        servers = " ".join("server {host}:{port};".format(**s) for s in wanted["upstreamServers"])
        (self.folder / "nginx.conf").write_text(
            CONFIG.format(servers=servers, port=wanted["lbPort"])
        )
        if self.process:
            self.process.send_signal(signal.SIGHUP)
        else:
            self.process = subprocess.Popen(
                [
                    f"{os.environ['PEERS']}/sbin/nginx",
                    "-p",
                    self.folder,
                    "-c",
                    "nginx.conf",
                    "-e",
                    "stderr",
                ]
            )
        return reply()

    def stop(self):
        if self.process:
            self.process.terminate()
            self.process.wait()


def test_requests_stop_reaching_a_failed_backend_and_return(servers, tmp_path):
    """The backend goes on answering requests, so nginx by itself would keep using it."""
    well = {"web-1": True, "web-2": True}

    def backend(name):
        return servers.http(
            lambda r: reply(200 if well[name] or b"/healthz" not in r else 503, name.encode())
        )

    port = free_port()
    nginx = Nginx(tmp_path)
    servers.callback(nginx.stop)
    updater = {"url": f"http://127.0.0.1:{servers.http(nginx.update)}/"}
    balancer = document(
        "LoadBalancer", "edge", httpUpdater=updater, port=port, workloads={"prefixes": [""]}
    )

    def reached():
        try:
            return {
                urllib.request.urlopen(f"http://127.0.0.1:{port}/", timeout=5).read()
                for _ in range(20)
            }
        except OSError:
            return set()

    with embedded_aws() as local, local.running():
        local.apply(
            parsed(
                checks(interval="1s"), balancer, *(workload(name, backend(name)) for name in well)
            )
        )
        eventually(reached, {b"web-1", b"web-2"}, 30)
        well["web-2"] = False
        eventually(reached, {b"web-1"}, 30)
        well["web-2"] = True
        eventually(reached, {b"web-1", b"web-2"}, 30)

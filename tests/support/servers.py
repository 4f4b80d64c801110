"""Real loopback servers that do what a test scripts, and a short way to probe them."""

import socket
import ssl
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer, UDPServer

from pulsemap.model.kinds.checks import HealthCheck
from pulsemap.model.target import Target
from pulsemap.probes import engine
from pulsemap.probes.account import Account
from pulsemap.probes.addresses import AddressPolicy

LOOPBACK = "127.0.0.0/8, ::1/128"


def reply(status=200, body=b"", *headers):
    head = [f"HTTP/1.1 {status} Whatever", f"Content-Length: {len(body)}", *headers]
    return "\r\n".join(head).encode() + b"\r\n\r\n" + body


def read_request(connection):
    data = b""
    while b"\r\n\r\n" not in data and (chunk := connection.recv(65536)):
        data += chunk
    head = data.partition(b"\r\n\r\n")[0]
    length = int(head.lower().partition(b"content-length: ")[2].split(b"\r\n")[0] or 0)
    while len(data) < len(head) + 4 + length and (chunk := connection.recv(65536)):
        data += chunk
    return data


def server_context(certificate, client_ca=None):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    certificate.configure_cert(context)
    if client_ca:
        client_ca.configure_trust(context)
        context.verify_mode = ssl.CERT_REQUIRED
    return context


class Servers(ExitStack):
    def __init__(self):
        super().__init__()
        self.requests = []
        self.closing = threading.Event()

    def __exit__(self, *error):
        self.closing.set()
        return super().__exit__(*error)

    def tcp(self, script, tls=None, host="127.0.0.1", port=0):
        """Runs script(connection) for each client, and returns the port."""

        class Handler(BaseRequestHandler):
            def handle(self):
                with suppress(OSError):
                    raw = self.request
                    with tls.wrap_socket(raw, server_side=True) if tls else raw as connection:
                        script(connection)

        class Server(ThreadingTCPServer):
            address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
            daemon_threads = True
            request_queue_size = 512

        return self._serve(Server((host, port), Handler))

    def http(self, answer, then_hang=False, **where):
        """`answer` is bytes, or a function from the request to bytes or to several chunks."""

        def script(connection):
            request = read_request(connection)
            self.requests.append(request)
            chunks = answer(request) if callable(answer) else answer
            for chunk in [chunks] if isinstance(chunks, bytes) else chunks:
                if self.closing.is_set():
                    return
                connection.sendall(chunk)
            if then_hang:
                self.closing.wait(30)

        return self.tcp(script, **where)

    def udp(self, answer, port=0):
        """`answer` turns a datagram into a reply, or into None for silence."""

        class Handler(BaseRequestHandler):
            def handle(self):
                data, sock = self.request
                if (out := answer(data)) is not None:
                    sock.sendto(out, self.client_address)

        return self._serve(UDPServer(("127.0.0.1", port), Handler))

    def closed_udp_port(self):
        """Connected to itself, so that it is ours and still refuses all others."""
        held = self.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        held.bind(("127.0.0.1", 0))
        held.connect(held.getsockname())
        return held.getsockname()[1]

    def grpc(self, services=None, certificate=None, client_ca=None):
        """grpcio's own server. With no services, it has no health service at all."""
        import grpc
        from grpc_health.v1 import health, health_pb2_grpc

        server = grpc.server(ThreadPoolExecutor(2))
        if services is not None:
            servicer = health.HealthServicer()
            for name, status in services.items():
                servicer.set(name, status)
            health_pb2_grpc.add_HealthServicer_to_server(servicer, server)
        if certificate:
            pair = certificate.private_key_pem.bytes(), certificate.cert_chain_pems[0].bytes()
            clients = client_ca and client_ca.cert_pem.bytes()
            credentials = grpc.ssl_server_credentials([pair], clients, bool(clients))
            port = server.add_secure_port("127.0.0.1:0", credentials)
        else:
            port = server.add_insecure_port("127.0.0.1:0")
        server.start()
        self.callback(lambda: server.stop(0).wait())
        return port

    def _serve(self, server):
        self.enter_context(server)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        self.callback(server.shutdown)
        return server.server_address[1]

    def closed_port(self):
        """Bound, so that nobody else takes it, and not listening."""
        held = self.enter_context(socket.socket())
        held.bind(("127.0.0.1", 0))
        return held.getsockname()[1]


def resolver(names):
    def resolve(host):
        if host not in names:
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return names[host]() if callable(names[host]) else names[host]

    return resolve


def probe_all(targets, names=None, allowed=LOOPBACK, engine_options=None, account=None, **check):
    network = engine.Network(AddressPolicy.parse(allowed), resolver(names or {}))
    prober = engine.Engine(
        network, account or Account(None, "", time.time), **(engine_options or {})
    )
    return engine.run(prober.probe(HealthCheck(name="test", **{"timeout": 5, **check}), targets))


def target(port, address="127.0.0.1"):
    return Target(name="web-1", address=address, ports={"main": port})


def probe(port, address="127.0.0.1", **options):
    return probe_all([target(port, address)], **options)[0]


def patience(expected):
    """Short where the test waits it out, and long enough for a busy machine where it does not."""
    return 0.5 if expected[1] in ("timeout", "unconfirmed") else 10


def outcome(verdict):
    return verdict.status.word, verdict.reason.value

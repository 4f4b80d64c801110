"""DNS servers that give a part of a name's records, and no sign that there are more."""

from random import Random

import pytest
from dns import message, rrset

from pulsemap.probes.addresses import FROM_HERE
from pulsemap.sources.types import source_for
from tests.support.documents import document, parsed
from tests.support.ports import free_port
from tests.support.servers import probe

ALL = [f"10.0.0.{number}" for number in range(1, 21)]


def serve(servers, over_udp, with_edns, over_tcp):
    """Each argument is how many records it gives that way, at random. With 0 it has no TCP."""
    random = Random(1)

    def answer(data, most):
        query = message.from_wire(data)
        reply, most = (
            message.make_response(query),
            most or (with_edns if query.edns >= 0 else over_udp),
        )
        reply.answer = [
            rrset.from_text(query.question[0].name, 0, "IN", "A", *random.sample(ALL, most))
        ]
        return reply.to_wire()

    def script(connection):
        reply = answer(connection.recv(999)[2:], over_tcp)
        connection.sendall(len(reply).to_bytes(2) + reply)

    port = servers.udp(lambda data: answer(data, None), port=free_port())
    return servers.tcp(script, port=port) if over_tcp else port


@pytest.mark.parametrize(
    ("limits", "notices"), [((3, 3, 20), 0), ((3, 20, 0), 1)], ids=["tcp", "edns"]
)
def test_a_source_finds_every_server(servers, limits, notices):
    dns = {"name": "web.test", "server": f"127.0.0.1:{serve(servers, *limits)}"}
    (discovery,) = parsed(document("Discovery", "web", dns=dns))
    source = source_for(discovery, None, FROM_HERE, "")
    assert ({each.member.id for each in source.list()}, len(source.notices)) == ({*ALL}, notices)


@pytest.mark.parametrize("limits", [(3, 3, 20), (3, 20, 0), (8, 8, 8)], ids=str)
def test_an_expected_value_is_found_each_time_and_a_missing_one_never(servers, limits):
    port = serve(servers, *limits)
    for expected, reason in (ALL[:2], "ok"), (["10.0.9.9"], "body"):
        check = {"name": "web.test", "expect": expected}
        assert {probe(port, dns=check).reason for _ in range(10)} == {reason}

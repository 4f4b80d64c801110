"""DNS: passes when the server answers NOERROR with a record, and with all that are expected."""

import asyncio
from contextlib import suppress
from functools import partial
from typing import Any

from dns import flags, message, rcode, rdatatype
from dns.exception import DNSException

from pulsemap.model.definitions.dns import DnsCheck
from pulsemap.model.fields import join_address
from pulsemap.model.health import Reason, Verdict, critical, passing
from pulsemap.model.target import Target
from pulsemap.probes.dial import Dial
from pulsemap.probes.engine import dialling
from pulsemap.probes.failure import Failure
from pulsemap.probes.wire import Wire

# How often to ask again for an expected value: while the answers are alike, and once they differ.
_FEWEST_REPEATS, _MOST_REPEATS = 4, 40


async def probe(check: DnsCheck, target: Target, dial: Dial) -> Verdict:
    host, port = check.destination(target)
    dial.doing = f"DNS {join_address(host, port)} {check.name} {check.type}"
    ask = partial(_ask, check, host, port, dial)
    first = values = await ask(over_tcp=check.transport == "tcp")
    # A server may give a part of the records and no sign of more. Consul gives all of them with
    # EDNS or over TCP, and Route 53 gives another eight each time.
    for attempt in range(_MOST_REPEATS):
        if not _lacking(check, values) or (attempt >= _FEWEST_REPEATS and values == first):
            break
        dial.settle(_judge(check, values))
        with suppress(Failure, TimeoutError):
            async with asyncio.timeout(dial.time_limit / 4):
                values = values | await ask(check.transport == "tcp" or attempt == 1, attempt == 0)
    return _judge(check, values)


async def _ask(
    check: DnsCheck, host: str, port: int, dial: Dial, over_tcp: bool, edns: bool = False
) -> set[str]:
    query = message.make_query(check.name, check.type, use_edns=edns)
    dial.close()
    if not over_tcp:
        reply = _parsed(await _over_udp(query.to_wire(), host, port, dial), query)
        if not reply.flags & flags.TC:
            return _values(check, reply)
        dial.close()
    wire = Wire(dial, host, port)
    await wire.open()
    wire.write(query.to_wire(prepend_length=True))
    return _values(check, _parsed(await wire.read(int.from_bytes(await wire.read(2))), query))


async def _over_udp(query: bytes, host: str, port: int, dial: Dial) -> bytes:
    addresses, replies = await dial.addresses(host), list[bytes]()

    def save_the_first(data: bytes) -> None:
        if not replies:
            replies.append(data)

    dial.awaiting("reply")
    await dial.send_datagram(addresses, port, query, save_the_first)
    return replies[0]


def _parsed(data: bytes, query: message.Message) -> message.Message:
    try:
        reply = message.from_wire(data, ignore_trailing=True, raise_on_truncation=True)
    except message.Truncated as truncated:
        reply = truncated.message()  # type: ignore[no-untyped-call]
    except (DNSException, ValueError):
        raise Failure(critical(Reason.PROTOCOL, "the reply is not DNS")) from None
    if not query.is_response(reply):
        raise Failure(critical(Reason.PROTOCOL, "the reply answers another question"))
    return reply


def _values(check: DnsCheck, reply: message.Message) -> set[str]:
    if reply.rcode() != rcode.NOERROR:
        raise Failure(critical(Reason.STATUS, f"{rcode.to_text(reply.rcode())}, expected NOERROR"))
    sets = (rrset for rrset in reply.answer if rrset.rdtype == rdatatype.from_text(check.type))
    if values := {check.spelled(_text_of(record)) for rrset in sets for record in rrset}:
        return values
    raise Failure(critical(Reason.BODY, "NOERROR, but no record"))


def _lacking(check: DnsCheck, values: set[str]) -> list[str]:
    return [each for each in check.expect if check.spelled(each) not in values]


def _judge(check: DnsCheck, values: set[str]) -> Verdict:
    got = ", ".join(sorted(values))
    if lacking := _lacking(check, values):
        return critical(Reason.BODY, f"expected {', '.join(lacking)}, got: {got}")
    return passing(got)


def _text_of(record: Any) -> str:
    if record.rdtype == rdatatype.TXT:
        return b"".join(record.strings).decode(errors="replace")
    return str(record.to_text())


probe_all = dialling(probe)

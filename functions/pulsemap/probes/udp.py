"""UDP: a reply passes, "port unreachable" fails, and the check says what silence means."""

from pulsemap.model.definitions.exchange import UdpCheck
from pulsemap.model.fields import join_address
from pulsemap.model.health import Health, Reason, Verdict, critical, passing
from pulsemap.model.target import Target
from pulsemap.probes.dial import Dial
from pulsemap.probes.engine import dialling
from pulsemap.probes.search import Search

_DEFAULT_REQUEST = b"pulsemap health check"


async def probe(check: UdpCheck, target: Target, dial: Dial) -> Verdict:
    host, port = check.destination(target)
    dial.doing = f"UDP {join_address(host, port)}"
    addresses = await dial.addresses(host)
    dial.awaiting("reply")
    if check.silence_passes:
        silence = f"no reply and no refusal in {dial.limit}"
        dial.if_late = Verdict(Health.PASSING, Reason.UNCONFIRMED, silence)

    search = Search(check.wanted)
    await dial.send_datagram(addresses, port, check.request or _DEFAULT_REQUEST, search.feed)
    if search.found:
        return passing(f"replied{search.excerpt}")
    return critical(Reason.BODY, search.mismatch)


probe_all = dialling(probe)

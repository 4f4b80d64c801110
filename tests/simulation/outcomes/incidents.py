"""What the incidents share. Each is a thread, several overlap, and many never end."""

from contextlib import contextmanager

ALL = {}  # For each incident, whether it can happen in a setting.


def incident(fits=lambda setting: True):
    return lambda method: ALL.setdefault(method.__name__, fits) and method


class Incidents:
    def __init__(self, owners, note):
        self.owners, self.world, self.setting, self.note = (
            owners,
            owners.world,
            owners.setting,
            note,
        )
        self.rig, self.time, self.random = owners.rig, owners.time, owners.random
        self.watch_until = 0  # For an incident whose outcome takes long to show.

    def _pause(self, *choices):
        self.time.sleep(self.random.choice(choices) * self.random.uniform(0.8, 1.2))

    def _watch(self, seconds):
        self.watch_until = max(self.watch_until, self.time.now + seconds)

    def _running(self):
        servers = self.world.servers.values()
        return [e for e in servers if "selected?" in e.facts.now and "stopped" not in e.facts.now]

    def _some(self, *shares):
        running = self._running()
        number = max(round(len(running) * self.random.choice(shares or (0, 0.3, 0.6, 0.8, 1))), 1)
        return self.random.sample(running, min(number, len(running)))

    def _suffer(self, word, servers=None, lasting=(100, 200, 400), for_good=0.4):
        """Returns whether it has ended. With no servers it is the stack that suffers."""
        if servers == []:
            return True
        whom = f"the hosts {sorted(each.host for each in servers)}" if servers else "the stack"
        self.note(f"{whom}: {word}")
        self.world.begin(word, *servers or ())
        if self.random.random() < for_good:
            return False
        self._pause(*lasting)
        self.note(f"{whom}: no longer {word}")
        self.world.end(word, *servers or ())
        return True

    @contextmanager
    def _marking(self, word, *servers):
        self.world.begin(word, *servers)
        yield
        self.world.end(word, *servers)

"""Whoever is told what happens in the rig."""

from pulsemap.aws import AWS_ERRORS

_EXPECTED_ERRORS = ("Conflict", "Superseded", "Unreadable", "SweepFailed", "DeployFailed")


class Observer:
    """What the rig tells of. A named test needs none of it."""

    def require(self, holds, text):
        assert holds, text

    def note(self, text): ...
    def on_call(self, key, adds): ...
    def on_change(self, sink, key): ...
    def on_listed(self, hosts): ...
    def on_failed_removal(self, key): ...
    def on_probe(self, name, host, passed): ...
    def on_wrong_probe(self, name, host, verdict, zone): ...
    def on_answer(self, name, host, passed): ...
    def on_silence(self, name, host, zone): ...
    def on_wrong_answer(self, name, host, zone): ...
    def on_prober_error(self): ...
    def on_item(self, part, key, item): ...
    def on_error(self, error): ...
    def on_finish(self, process): ...


class Broken(BaseException):
    """A promise was broken. No handler's `except Exception` hides it."""


class Judge(Observer):
    """An observer that keeps the story of a history, and ends it at the first broken promise."""

    def __init__(self, time):
        self.time, self.story = time, []

    def require(self, holds, text):
        if not holds:
            raise Broken(text)

    def note(self, text):
        self.story.append(f"{self.time.now % 100_000:8.2f}  {text}")

    def on_error(self, error):
        expected = isinstance(error, AWS_ERRORS) or type(error).__name__ in _EXPECTED_ERRORS
        if not expected:
            raise Broken(f"{self.time.current.name} raised {error!r}") from error

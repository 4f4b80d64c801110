"""Looks for expected bytes in a reply of any length, and saves only its start."""

from codecs import IncrementalDecoder

SEARCH_LIMIT = 1024 * 1024
_SAVED = 256 * 1024  # Bytes saved for a pattern or an expression, by each probe in flight.
_EXCERPT = 200


class Search:
    def __init__(self, wanted: bytes, quote: bool = True, saves: bool = False) -> None:
        self.wanted, self.quote = wanted, quote
        self.saved, self._room = bytearray(), _SAVED if saves else -1
        self.found = not wanted
        self.seen = 0
        self.decoder: IncrementalDecoder | None = None  # For text that is not in UTF-8.
        self._start = b""
        self._tail = b""

    def feed(self, data: bytes) -> None:
        data = data[: SEARCH_LIMIT - self.seen]
        self.seen += len(data)
        if self.decoder:
            data = self.decoder.decode(data).encode(errors="replace")
        self._start += data[: _EXCERPT - len(self._start)]
        if self._room >= 0:
            self.saved += data[: self._room]
            self._room -= len(data)
        if not self.found:
            window = self._tail + data
            self.found = self.wanted in window
            self._tail = window[-len(self.wanted) :]

    @property
    def exhausted(self) -> bool:
        return self.seen >= SEARCH_LIMIT

    @property
    def is_cut(self) -> bool:
        return bool(self.saved) and self._room < 0

    @property
    def wants_more(self) -> bool:
        """Whether more of the reply could change the verdict."""
        return not self.found or self._room >= 0

    @property
    def has_enough(self) -> bool:
        """Whether the verdict and the output are final, whatever else arrives."""
        return self.exhausted or (not self.wants_more and self.seen >= _EXCERPT)

    @property
    def excerpt(self) -> str:
        """The start of the reply on one line, ready to follow a sentence."""
        if self.seen and not self.quote:
            return ": (not shown, as the request held a secret)"
        text = " ".join(self._start.decode(errors="backslashreplace").split())
        return f": {text}{'...' if self.seen > _EXCERPT else ''}" if text else ""

    @property
    def mismatch(self) -> str:
        within = " in the first 1 MiB" if self.exhausted else ""
        return f"expected {repr(self.wanted)[1:]}{within}, got{self.excerpt or ' nothing'}"


class Capture(Search):
    """Saves a whole body of up to 16 MiB, searches for nothing, and quotes none of it."""

    def __init__(self) -> None:
        super().__init__(b"", quote=False)
        self.data = bytearray()

    def feed(self, data: bytes) -> None:
        self.data += data

    @property
    def has_enough(self) -> bool:
        return len(self.data) > 16 * SEARCH_LIMIT

"""Sets of words that change over time."""

from bisect import bisect_right


class Timeline:
    def __init__(self, time):
        self._time, self._moments, self._sets = time, [0], [frozenset()]

    @property
    def now(self):
        return self._sets[-1]

    def set(self, words):
        if words != self.now:
            self._moments.append(self._time.now)
            self._sets.append(frozenset(words))

    def backdate(self):
        """Has what is true now be true from the beginning."""
        self._moments, self._sets = [0], [self.now]

    def _since(self, start):
        return self._sets[max(bisect_right(self._moments, start) - 1, 0) :]

    def ever(self, start):
        """The words that have been true at some time from `start` until now."""
        return frozenset.union(*self._since(start))

    def always(self, start):
        return frozenset.intersection(*self._since(start))

    def spread(self, word, start):
        """The seconds from the first to the last moment since `start` at which a word was true."""
        ends = [*self._moments[1:], self._time.now]
        spans = zip(self._moments, ends, self._sets, strict=True)
        true = [(first, last) for first, last, words in spans if word in words and last >= start]
        return true[-1][1] - true[0][0] if true else 0

    def clear_for(self, seconds, obstacles):
        """The latest moment after which none of the obstacles was true for this long on end."""
        end = self._time.now
        for start, words in zip(reversed(self._moments), reversed(self._sets), strict=True):
            if not words.isdisjoint(obstacles):
                end = start
            elif end - start >= seconds:
                return end - seconds
        return 0

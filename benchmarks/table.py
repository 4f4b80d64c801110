"""The stand-in's DynamoDB table. It keeps items as JSON text, so that a million of them fit."""

# ruff: noqa: N803

import base64
import json
import math
import re
from bisect import bisect_left, insort
from collections import Counter, defaultdict, deque
from operator import itemgetter

from benchmarks.wire import Refusal
from pulsemap import wiring
from tests.support.heartbeats import updated

READERS = {name: each.stream for name, each in wiring.FUNCTIONS.items() if each.stream}
_as_text = json.JSONEncoder(default=lambda data: base64.b64encode(data).decode()).encode


def size_of(item):
    """Returns the bytes that DynamoDB bills. A binary value may be in base64."""
    size = 0
    for name, typed in item.items():
        ((type_, value),) = typed.items()
        is_base64 = type_ == "B" and isinstance(value, str)
        size += len(name) + (len(value) * 3 // 4 if is_base64 else len(value))
    return size


def holds(item, ConditionExpression, ExpressionAttributeValues=None, **_):
    """Evaluates a condition that is made of `=`, `attribute_not_exists`, AND and OR."""

    def term(text):
        if absent := re.fullmatch(r"attribute_not_exists\((\w+)\)", text):
            return absent[1] not in item
        name, value = text.split(" = ")
        return item.get(name) == ExpressionAttributeValues[value]

    return any(all(map(term, each.split(" AND "))) for each in ConditionExpression.split(" OR "))


class SortedKeys:
    """Keys in short sorted runs, so that no change moves more than one run."""

    def __init__(self):
        self._runs = [[""]]  # No item has the empty key, which marks the start.

    def _run_of(self, key):
        return max(0, bisect_left(self._runs, key + "\0", key=itemgetter(0)) - 1)

    def add(self, key):
        run = self._runs[at := self._run_of(key)]
        insort(run, key)
        if len(run) > 1000:
            self._runs[at : at + 1] = run[:500], run[500:]

    def remove(self, key):
        run = self._runs[at := self._run_of(key)]
        del run[bisect_left(run, key)]
        if not run:
            del self._runs[at]

    def between(self, first, end, step):
        """Yields the keys from `first` to just before `end`, backwards if `step` is -1."""
        for at in range(self._run_of(first), self._run_of(end) + 1)[::step]:
            run = self._runs[at]
            yield from filter(None, run[bisect_left(run, first) : bisect_left(run, end)][::step])


class Table:
    def __init__(self, counts):
        self._counts, self._items, self._keys = counts, defaultdict(dict), defaultdict(SortedKeys)
        self.units = {"read": Counter(), "write": Counter()}  # Each is by partition key.
        self._changes = {function: deque() for function in READERS}

    def stream_records(self, function):
        """Takes the next batch of the changes that wake a function."""
        changes = self._changes[function]
        batch = (changes.popleft() for _ in range(wiring.STREAM_BATCH) if changes)
        return [
            {
                "dynamodb": {
                    "Keys": {"pk": {"S": pk}, "sk": {"S": sk}},
                    **{name: json.loads(each[0]) for name, each in images.items() if each},
                }
            }
            for pk, sk, images in batch
        ]

    def _bill(self, kind, pk, size):
        units = max(1, math.ceil(size / (4096 if kind == "read" else 1024)))
        self._counts[f"{kind} units"] += units
        self.units[kind][pk] += units

    def _read(self, pk, stored):
        self._counts["items read"] += len(stored)
        self._bill("read", pk, sum(size for _, size in stored))
        return json.loads(f"[{','.join(text for text, _ in stored)}]")

    def _peek(self, key):
        stored = self._items[key["pk"]["S"]].get(key["sk"]["S"])
        return json.loads(stored[0]) if stored else {}

    def _refuse(self, key):
        self._bill("write", key["pk"]["S"], size_of(self._peek(key)))
        self._counts["conflicts"] += 1
        raise Refusal("ConditionalCheckFailedException")

    def _store(self, key, item, **request):
        if "ConditionExpression" in request and not holds(self._peek(key), **request):
            self._refuse(key)
        pk, sk, new = key["pk"]["S"], key["sk"]["S"], item and (_as_text(item), size_of(item))
        if new and new[1] > 400 * 1024:
            raise Refusal("ValidationException")
        old = self._items[pk].pop(sk, None)
        if new:
            self._items[pk][sk] = new
        if bool(new) != bool(old):
            (self._keys[pk].add if new else self._keys[pk].remove)(sk)
        self._counts["items written"] += 1
        self._bill("write", pk, max(each[1] if each else 0 for each in (old, new)))
        for function, parts in READERS.items():
            if pk in parts and old != new:
                self._changes[function].append((pk, sk, {"OldImage": old, "NewImage": new}))
        return {}

    def get_item(self, Key, **_):
        stored = self._items[pk := Key["pk"]["S"]].get(Key["sk"]["S"])
        found = self._read(pk, [stored] if stored else [])
        return {"Item": found[0]} if found else {}

    def batch_get_item(self, RequestItems):
        ((table, request),) = RequestItems.items()
        found = (self.get_item(key) for key in request["Keys"])
        return {"Responses": {table: [each["Item"] for each in found if each]}}

    def query(self, ExpressionAttributeValues, Limit=None, ExclusiveStartKey=None, **more):
        given = {name: value["S"] for name, value in ExpressionAttributeValues.items()}
        pk, first = given[":pk"], given.get(":a", "")
        end = given[":b"] + "\0" if ":b" in given else first + "\U0010ffff"
        forwards = more.get("ScanIndexForward", True)
        if after := ExclusiveStartKey and ExclusiveStartKey["sk"]["S"]:
            first, end = (after + "\0", end) if forwards else (first, after)
        page, size, items = [], 0, self._items[pk]
        for sk in self._keys[pk].between(first, end, 1 if forwards else -1):
            page.append(items[sk])
            if (size := size + page[-1][1]) >= 2**20 or len(page) == Limit:
                cursor = {"pk": {"S": pk}, "sk": {"S": sk}}
                return {"Items": self._read(pk, page), "LastEvaluatedKey": cursor}
        return {"Items": self._read(pk, page)}

    def put_item(self, Item, **request):
        return self._store(Item, Item, **request)

    def transact_write_items(self, TransactItems, **_):
        """Nothing in a benchmark races a transaction, so its writes are made one by one."""
        for each in TransactItems:
            self.put_item(**each["Put"])
        return {}

    def delete_item(self, Key, **request):
        return self._store(Key, None, **request)

    def update_item(self, Key, **request):
        old = self._peek(Key)
        self._store(Key, updated(old or Key, **request) or self._refuse(Key))
        return {"Attributes": old} if old and "ReturnValues" in request else {}

    def batch_write_item(self, RequestItems):
        for request in next(iter(RequestItems.values())):
            write = self.put_item if "PutRequest" in request else self.delete_item
            write(**next(iter(request.values())))
        return {}

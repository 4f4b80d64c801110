"""A light AWS for long histories: the table, the queues and the schedules."""

from functools import cache, partial
from types import SimpleNamespace

from botocore.exceptions import ClientError

from pulsemap.aws import Aws
from tests.support.heartbeats import updated


def error(code, kind=ClientError, message="simulated", operation="operation", **more):
    return kind({"Error": {"Code": code, "Message": message}, **more}, operation)


class Client:
    """Gives a service boto3's face. Every call goes through `around`."""

    def __init__(self, service, around, permit=lambda operation: None):
        self._service, self._around, self._permit = service, around, permit
        self.exceptions = getattr(service, "exceptions", None)
        self.meta = SimpleNamespace(events=SimpleNamespace(register=lambda *_: None))

    def __getattr__(self, name):
        def make(params):
            self._permit(name)
            return getattr(self._service, name)(**params)

        return lambda **params: self._around(name, params, lambda: make(params))

    def get_paginator(self, name):
        def paginate(**params):
            while True:
                yield (page := getattr(self, name)(**params))
                if "LastEvaluatedKey" in page:
                    params["ExclusiveStartKey"] = page["LastEvaluatedKey"]
                elif "NextToken" in page:
                    params["NextToken"] = page["NextToken"]
                else:
                    return

        return SimpleNamespace(paginate=paginate)


class SimulatedAws(Aws):
    region = "us-east-1"

    def __init__(self, services, around, permit):
        self._services, self._around, self._permit = services, around, permit
        self.client = cache(self.create_client)

    def create_client(self, service, config=None, aws_session_token=None, **_):
        permit = partial(self._permit, service, token=aws_session_token)
        return Client(self._services[service], self._around, permit)


class Table:
    def __init__(self, on_change):
        self.parts, self._on_change = {}, on_change

    def _at(self, key):
        return self.parts.setdefault(key["pk"]["S"], {}), key["sk"]["S"]

    def get_item(self, Key, **_):
        part, sk = self._at(Key)
        return {"Item": part[sk]} if sk in part else {}

    def batch_get_item(self, RequestItems):
        ((name, request),) = RequestItems.items()
        found = (self.get_item(key) for key in request["Keys"])
        return {"Responses": {name: [each["Item"] for each in found if each]}}

    def batch_write_item(self, RequestItems):
        for request in next(iter(RequestItems.values())):
            part, sk = self._at(item := request["PutRequest"]["Item"])
            part[sk] = item
        return {}

    def query(self, ExpressionAttributeValues, Limit=None, ScanIndexForward=True, **more):
        given = {name: value["S"] for name, value in ExpressionAttributeValues.items()}
        part, first, last = self.parts.get(given[":pk"], {}), given.get(":a", ""), given.get(":b")
        keys = [k for k in part if (first <= k <= last if last else k.startswith(first))]
        if start := more.get("ExclusiveStartKey", {}).get("sk", {}).get("S"):
            keys = [key for key in keys if key != start and (key > start) == ScanIndexForward]
        items = [part[key] for key in sorted(keys, reverse=not ScanIndexForward)[:Limit]]
        return {"Items": items} | ({"LastEvaluatedKey": items[-1]} if len(items) == Limit else {})

    def _holds(self, key, values):
        part, sk = self._at(key)
        return part.get(sk, {}).get("rev") == (values or {}).get(":old")

    def set(self, key, new):
        """Writes whatever the item was."""
        part, sk = self._at(key)
        old = part.pop(sk, None)
        part.update({sk: new} if new else {})
        if old or new:
            self._on_change({"pk": key["pk"], "sk": key["sk"]}, old, new)

    def put_item(self, Item, ExpressionAttributeValues=None, **_):
        if ExpressionAttributeValues and not self._holds(Item, ExpressionAttributeValues):
            raise error("ConditionalCheckFailedException")
        self.set(Item, Item)

    def delete_item(self, Key, ExpressionAttributeValues=None, ConditionExpression=None, **_):
        if (
            ConditionExpression
            and self.get_item(Key)
            and not self._holds(Key, ExpressionAttributeValues)
        ):
            raise error("ConditionalCheckFailedException")
        self.set(Key, None)

    def transact_write_items(self, TransactItems):
        puts = [each["Put"] for each in TransactItems]
        if not all(
            self._holds(e["Item"], v) for e in puts if (v := e.get("ExpressionAttributeValues"))
        ):
            reasons = [{"Code": "ConditionalCheckFailed"}]
            raise error("TransactionCanceledException", CancellationReasons=reasons)
        for each in puts:
            self.set(each["Item"], each["Item"])

    def update_item(self, Key, **request):
        """Only heartbeats are updated."""
        part, sk = self._at(Key)
        old = part.get(sk)
        if (new := updated(old or Key, **request)) is None:
            raise error("ConditionalCheckFailedException")
        part[sk] = new
        return {"Attributes": old} if old else {}


class Queues:
    def __init__(self, on_message, clock):
        self._on_message, self._clock, self._sent = on_message, clock, {}

    def send_message_batch(self, QueueUrl, Entries):
        for entry in Entries:
            key, now = entry.get("MessageDeduplicationId"), self._clock()
            if key is None or now - self._sent.get(key, -300) >= 300:
                self._sent[key] = now
                self._on_message(QueueUrl, entry["MessageBody"], entry.get("DelaySeconds", 0))
        return {}


class _AlreadyDone(ClientError):
    pass


class Scheduler:
    exceptions = SimpleNamespace(
        ConflictException=_AlreadyDone, ResourceNotFoundException=_AlreadyDone
    )

    def __init__(self):
        self.inputs, self.disabled = {}, set()

    def list_schedules(self, **_):
        return {"Schedules": [{"Name": name} for name in self.inputs]}

    def create_schedule(self, Name, Target, **_):
        self.inputs[Name] = Target["Input"]

    def delete_schedule(self, Name, **_):
        if self.inputs.pop(Name, None) is None:
            raise error("ResourceNotFoundException", _AlreadyDone)

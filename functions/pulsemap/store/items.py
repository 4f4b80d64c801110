"""The format of the table's items.

`pk` is the partition and `sk` the record's key. `v` is the format's version, and `rev` changes
with every write. `body` is the record as JSON: text, or zlib-compressed bytes when it is large.
"""

import base64
import uuid
import zlib
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, TypeVar

from pulsemap.model.base import Record

FORMAT = 2
_COMPRESS_ABOVE = 4096  # Reads are billed by 4 KB.
_LARGEST = 398 * 1024

Item = dict[str, Any]
Images = tuple[Item | None, Item | None]  # An item before and after a write.
R = TypeVar("R", bound=Record)


class Unreadable(Exception):
    """An item that this release cannot decode. Skipping it would look like a deletion."""

    def __init__(self, item: Mapping[str, Any], later: bool = False) -> None:
        self.partition: str = item["pk"]["S"]
        self.key: str = item["sk"]["S"]
        self.revision: str | None = item.get("rev", {}).get("S")
        self.later = later
        what = "is damaged. Restore it, or delete it."
        if later:
            what = "was written by a later pulsemap. Upgrade this one."
        super().__init__(f"The table's item pk={self.partition!r} sk={self.key!r} {what}")


class TooLarge(Exception):
    """A record that DynamoDB has no room for."""


def key_of(partition: str, key: str) -> Item:
    return {"pk": {"S": str(partition)}, "sk": {"S": key}}


def encode(partition: str, key: str, record: Record) -> Item:
    text = record.model_dump_json(exclude_none=True)
    body: Item = {"B": zlib.compress(text.encode())} if len(text) > _COMPRESS_ABOVE else {"S": text}
    if len(body.get("B", "")) > _LARGEST:
        raise TooLarge(f"The {partition} item of {key} would be over DynamoDB's 400 KB.")
    stamps = {"v": {"N": str(FORMAT)}, "rev": {"S": uuid.uuid4().hex[:12]}}
    return {**key_of(partition, key), **stamps, "body": body}


def size_of(item: Item) -> int:
    """Returns roughly the size in bytes that DynamoDB counts for an item."""
    return sum(len(name) + len(*value.values()) for name, value in item.items())


def decode(kind: type[R], item: Mapping[str, Any], head: Item | None = None) -> R:
    """Returns an item's record. If it is a page, an error names its `head`."""
    try:
        if int(item["v"]["N"]) > FORMAT:
            raise Unreadable(head or item, later=True)
        return kind.model_validate_json(text_of(item))
    except (KeyError, ValueError) as error:
        raise Unreadable(head or item) from error


def text_of(item: Mapping[str, Any]) -> str:
    """Returns an item's JSON, or "" if its body is damaged."""
    try:
        body = item["body"]
        return str(body["S"]) if "S" in body else zlib.decompress(_bytes(body["B"])).decode()
    except (KeyError, ValueError, zlib.error):
        return ""


def _bytes(value: bytes | str) -> bytes:
    """Decodes the base64 in which stream events and replies from GetItem and Query hold bytes."""
    return base64.b64decode(value) if isinstance(value, str) else value


def decode_image(kind: type[R], image: Item | None) -> R | None:
    return decode(kind, image) if image else None


class Write(NamedTuple):
    """One record of the table's stream."""

    part: str
    key: str
    images: Images
    at: float | None


def writes_in(event: Mapping[str, Any]) -> Iterator[Write]:
    for change in (record["dynamodb"] for record in event["Records"]):
        part, key = (change["Keys"][name]["S"] for name in ("pk", "sk"))
        images = change.get("OldImage"), change.get("NewImage")
        yield Write(part, key, images, change.get("ApproximateCreationDateTime"))

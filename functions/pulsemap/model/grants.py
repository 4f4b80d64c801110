"""The rights that outlive a stack's manifests, and the words for one that is missing."""

from collections.abc import Mapping

from pulsemap.model.location import Location

TAG = "pulsemap:managed-by"  # Its value is the name of the stack that may steer the resource.


def tagging(what: str, stack: str, location: Location) -> str:
    """Says how to grant a right that goes by the tag."""
    tag = f"Tag {what} with {TAG}={stack}"
    if location.role_arn:
        return f"{tag}, and give the role {location.role_arn} the policy in docs/accounts.md."
    return f"{tag}."


def tag_refusal(tags: Mapping[str, str], stack: str, needs_tag: bool) -> str | None:
    """Returns why these tags keep a stack from steering their resource, if they do."""
    if (owner := tags.get(TAG)) is None:
        return f"it lacks the tag {TAG}" if needs_tag else None
    return None if owner == stack else f"it is tagged for the stack {owner!r}"

"""Keeps a deploy that was given no manifests from removing those of earlier deploys.

The synth cannot refuse it, since `cdk destroy` and a first, empty deploy run the same app. So such
a template has one more custom resource, which looks at the table before anything else changes.
"""

from collections.abc import Collection
from typing import cast

from aws_cdk import Annotations
from constructs import Construct

from pulsemap import wiring
from pulsemap.model.base import digest
from pulsemap_cdk.declared import ManifestsResource, custom_resource
from pulsemap_cdk.functions import Functions


def safeguard(pulsemap: Construct, built_in: Collection[object]) -> None:
    """Adds the safeguard if the only manifests are `built_in`, which the app brings itself."""
    functions = cast("Functions", pulsemap.node.find_child("Functions"))
    declared = cast("ManifestsResource", pulsemap.node.find_child("Manifests"))
    if len(declared.keys) > len(built_in):
        return
    # The id follows the manifests, so that a change creates a new resource, which checks again.
    id, kept = f"Safeguard {digest(declared.keys)}", {"Kept": declared.keys}
    guard = custom_resource(pulsemap, id, wiring.SAFEGUARD_RESOURCE, functions["deploy"], kept)
    declared.node.add_dependency(guard)
    for function in functions.all.values():
        if function is not functions["deploy"] and function.role:
            function.role.node.add_dependency(guard)  # The function depends on its role.
    if not built_in:
        Annotations.of(pulsemap).add_info(
            "No manifests are given. If earlier deploys declared any, this one fails."
        )

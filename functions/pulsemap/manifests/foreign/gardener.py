"""Translates Gardener's Plant."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from pulsemap.manifests.document import Document, Loaded


def plant(document: Document, loaded: Loaded) -> Iterator[Document]:
    spec = document.data.child("spec")
    secret = spec.child("secretRef")
    secret.take("namespace")
    if name := secret.text("name"):
        cause = f"the kubeconfig is read from the secret {name} in Secrets Manager"
        document.notice(secret.line, cause, "Copy it there from Kubernetes.")
        users = loaded.once(_users_of_secrets)[name].values()
        if other := next((each for each in users if each.namespace != document.namespace), None):
            cause = f"{other.title} names {name} too, and Secrets Manager has no namespaces"
            document.notice(secret.line, cause, "If the clusters differ, rename one secret.")
    yield document.becoming("Plant", document.metadata, spec)


def _users_of_secrets(documents: Sequence[Document]) -> dict[str, dict[str, Document]]:
    """Returns, for each secret, the first Plant of each namespace that names it."""
    users: dict[str, dict[str, Document]] = defaultdict(dict)
    for document in documents:
        if document.kind == "Plant":
            name = document.data.child("spec").child("secretRef").text("name")
            users[name].setdefault(document.namespace, document)
    return users

"""Three database servers behind a sink that requires a check of their role."""

from tests.simulation.fleet import checks

ROLE = {"name": "primary", "redis": {"role": "primary"}, "advisory": True, "interval": "10s"}
PATRONI = {"name": "primary", "http": {"url": "/primary"}, "advisory": True, "interval": "10s"}


def manifests(shop, role=ROLE, **spec):
    own = checks()
    own["spec"]["healthChecks"].append(role)
    return own, shop.manifest(**{"adopted": False, "requires": ["primary"], **spec})


def start(shop, role=ROLE, replicas=(2, 3), **spec):
    shop.rig.replicas = {*replicas}
    for host in (1, 2, 3):
        shop.register(f"db-{host}", host)
    shop.deploy(*manifests(shop, role, **spec))
    shop.run(70)
    return shop


def fail_over(db):
    db.rig.down, db.rig.replicas = {1}, {3}
    db.run(25)
    assert db.serving() == {2}

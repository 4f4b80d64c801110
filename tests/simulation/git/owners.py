"""Owners who never deploy: each merge applies their whole folder, and prunes its set."""

from tests.simulation.git.iam import EXTERNAL_ID, ROLE
from tests.simulation.outcomes.owners import OUTLIVE_THEIR_NAMES, Owners


class GitOwners(Owners):
    def __init__(self, operator, world, iam):
        super().__init__(operator, world)
        self.iam, self.set, self.external_id = iam, "web", EXTERNAL_ID
        self.misspells_the_zone = False
        self.adopts = {each: each.kind not in OUTLIVE_THEIR_NAMES for each in self.rig.sinks}

    def _rules(self):
        for each in super()._rules():
            is_on_aws = each["kind"] in ("Service", "ELB", "TargetGroup", "RecordSet", "Discovery")
            if self.iam.needs_role and is_on_aws and "dns" not in each["spec"]:
                each["spec"] |= {"roleArn": ROLE, "externalId": self.external_id}
            if self.misspells_the_zone and each["kind"] == "RecordSet":
                each["spec"]["hostedZoneId"] = "Z404"
            yield each

    def _deliver(self, workloads, deploy):
        self.merge(self.set, *self._rules(), *workloads)

    def merge(self, name, *documents, **options):
        def start():
            return self.operator.start_apply(*documents, set_name=name, prune=True, **options)

        self._insist(start, lambda each: each.code == 0)

    def folder(self):
        return [*self._rules(), *self._workloads()]

"""What happens to a folder in git, and to the rights that no deploy has granted."""

from tests.simulation.fleet import checks, workload
from tests.simulation.git.iam import EXTERNAL_ID
from tests.simulation.outcomes.changes import Changes
from tests.support.documents import document

_NOTICED = 300 + 140  # Seconds: rights are looked at every five minutes, and two sweeps.


class GitIncidents(Changes):
    NAMES = (
        "a_prune_is_cut_off",
        "another_set_comes_and_goes",
        "the_folder_moves_to_another_set",
        "the_stack_is_deployed",
        "the_rights_are_withdrawn",
        "the_rights_are_withdrawn",
        "all_servers_are_replaced_in_one_merge",
        "the_zone_gets_a_typo",
    )

    def _specs(self):
        return {each.key for each in self.rig.context.table.specs.values() if not each.removed}

    def all_servers_are_replaced_in_one_merge(self):
        if self.setting.style != "deploy":
            return self.a_rollout()
        with self.owners.holding("fleet"):
            old = self._running()
            causes = self.random.choice([(), ("unreachable",), ("broken",)])
            return self._replace(old, len(old), causes, deregisters=True)

    def a_prune_is_cut_off(self):
        """It would have removed all of the set, and dies after one of its writes."""
        owners, writes = self.owners, iter(range(self.random.randrange(3), -1, -1))

        def cut_off(operation, part, key):
            is_staging = self.time.current is process and (operation, part) == ("put_item", "spec")
            if is_staging and not next(writes, 0):
                process.calls_to_live = 1

        with owners.holding("manifests"):
            other = document("Node", f"left-{self.time.now:.0f}", address="10.9.9.9")
            self.rig.before_call = cut_off
            process = owners.operator.start_apply(other, set_name=owners.set, prune=True)
            self.time.join(process)
            self.rig.before_call = None
        self._pause(5, 200)
        if self.random.random() < 0.5:
            with owners.holding("manifests"):
                owners.roll_out()

    def another_set_comes_and_goes(self):
        owners, require = self.owners, self.rig.observer.require
        theirs = [checks("other", {"app": "other"}), document("Node", "other", address="10.9.9.9")]
        with owners.holding("other set"):
            owners.merge("other", *theirs, workload("other-1", 240, app="other"))
            with owners.holding("manifests"):
                owners.roll_out()
            require("Node//other" in self._specs(), "a prune has deleted what another set declared")
            self._pause(1, 100)
            owners.merge("other", theirs[1])
            require("HealthChecks/default/other" not in self._specs(), "a prune has left a check")

    def the_folder_moves_to_another_set(self):
        owners = self.owners
        with owners.holding("manifests"):
            old, owners.set = owners.set, owners.set + "x"
            owners.merge(owners.set, *owners.folder(), take_over=True)
            owners.merge(old, document("Node", old, address="10.9.9.9"))

    def the_stack_is_deployed(self):
        """It may even declare the same for a while."""
        with self.owners.holding("manifests"):
            for documents in self.owners.folder() * self.random.randrange(2), []:
                self.owners.deploy(*documents)
                self._pause(1, 70)

    def the_rights_are_withdrawn(self):
        owners, iam = self.owners, self.owners.iam
        if all(each.kind == "LoadBalancer" for each in self.rig.sinks):
            return
        with owners.holding("rights"), self._marking("denied"):
            self.time.spawn("incident", self.servers_break if self._coin() else self.a_rollout)
            self._pause(1, 100)
            is_a_typo, iam.revokes = iam.needs_role and self._coin(), self._coin()
            self._set_right(is_a_typo, False)
            self.note("the external id is wrong" if is_a_typo else "the rights are withdrawn")
            began = self.time.now
            self.time.sleep(self.random.choice([60, 200, _NOTICED + 10]))
            self._judge_the_conditions(began)
            self._set_right(is_a_typo, True)
            self.note("the rights are back")

    def the_zone_gets_a_typo(self):
        """The sink may get another name too, as an App's second record does."""
        owners = self.owners
        with owners.holding("rights"), owners.holding("manifests"):
            ours = [e for e in self.rig.sinks if e.kind == "RecordSet" and not owners.adopts[e]]
            if not (ours and ours[0].serving):
                return
            with self._marking("denied"), self._marking("sink renamed"):
                for owners.misspells_the_zone in True, False:
                    owners.names["sink"] += "z" * self._coin()
                    self.note(f"the zone is {'misspelt' if owners.misspells_the_zone else 'right'}")
                    owners.roll_out()
                    self._pause(1, 150)
                    self.rig.observer.require(ours[0].serving, "a typo has deleted the record")

    def _coin(self):
        return self.random.random() < 0.5

    def _set_right(self, is_a_typo, is_granted):
        if not is_a_typo:
            self.owners.iam.grant(
                is_granted, self.random.choice([{}, {"pulsemap:managed-by": "B"}])
            )
            return
        with self.owners.holding("manifests"):
            self.owners.external_id = EXTERNAL_ID if is_granted else "wrong"
            self.owners.roll_out()

    def _judge_the_conditions(self, began):
        disturbed = self.world.stack.ever(began) & {"faults", "halted", "sink renamed"}
        if self.time.now - began < _NOTICED or disturbed:
            return
        for state in self.rig.context.table.sinks.values():
            said = " ".join(each.message for each in state.conditions if not each.holds)
            remedies = "managed-by=Pulsemap", "hostedZoneIds", "externalId", "the role"
            is_told = any(each in said for each in remedies) or "LoadBalancer" in state.sink
            self.rig.observer.require(is_told, f"{state.sink} has no right, and says {said!r}")

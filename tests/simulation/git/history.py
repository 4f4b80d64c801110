"""A history of outcomes in which all is applied from git, perhaps to another account."""

from dataclasses import replace

from tests.simulation.git.iam import Iam
from tests.simulation.git.incidents import GitIncidents
from tests.simulation.git.owners import GitOwners
from tests.simulation.outcomes.history import OutcomeHistory


class GitHistory(OutcomeHistory):
    INCIDENTS = GitIncidents

    def __init__(self, seed):
        self._needs_role = seed % 2 == 1
        super().__init__(seed)
        self.plan = [*self.plan[:2], *self.random.sample(GitIncidents.NAMES, k=1 + seed % 3 // 2)]
        self.random.shuffle(self.plan)
        self.iam = self.rig.iam = Iam(self.rig, self._needs_role)

    def _adapted(self, setting):
        """A prune drops workloads from the manifests as a deploy does."""
        return replace(setting, style="deploy") if setting.style == "apply" else setting

    def _stack_settings(self):
        granted = {"needs_grants": "true", "record_names": "*.test", "account": "123456789012"}
        elsewhere = {"account": "111111111111", "assumes_roles": "true"}
        return granted | elsewhere if self._needs_role else granted

    def _owners(self, operator):
        return GitOwners(operator, self.world, self.iam)

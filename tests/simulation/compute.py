"""EC2, Auto Scaling, ECS and DNS, with the ways in which a listing of servers can go wrong."""

from types import SimpleNamespace

from tests.simulation.aws import error
from tests.simulation.sinks import address_of, host_of, instance_of

SOURCE_FAULTS = ("fails", "breaks off", "finds nothing")
_LAG = 40  # Seconds for which EC2 may or may not know of a new instance.


def task_of(host):
    return f"task-{host}"


class Compute:
    def __init__(self, rig):
        self.rig = rig
        self.launched = {}  # When each host that a Discovery is to find was launched.
        self.hidden = set()  # Those that a listing leaves out, with no error.
        self.fault = None  # Of each listing: one of SOURCE_FAULTS.

    def describe_instances(self, Filters=(), InstanceIds=(), NextToken=0, **_):
        filters = {each["Name"]: each["Values"] for each in Filters}
        filters.setdefault("instance-state-name", ["running", "stopped", "terminated"])
        if "tag:Role" in filters:
            hosts, more = self._page(NextToken)
        else:
            hosts, more = sorted(set(map(host_of, InstanceIds or Filters[0]["Values"]))), {}
        instances = [
            {
                "InstanceId": instance_of(host),
                "PrivateIpAddress": address_of(host),
                "Placement": {"AvailabilityZone": "z"},
                "State": {"Name": state},
            }
            for host in hosts
            if (state := self._state(host)) in filters["instance-state-name"]
        ]
        return {"Reservations": [{"Instances": instances}], **more}

    def _state(self, host):
        if host in self.rig.terminated:
            return "terminated" if host % 2 else None  # EC2 forgets an instance in the end.
        return "stopped" if host in self.rig.stopped else "running"

    def _page(self, first):
        """A page may be short, or even empty, and still not be the last."""
        rig = self.rig
        if self.fault == "fails" or (self.fault == "breaks off" and first):
            raise error("Unavailable")
        if self.fault == "finds nothing" and not first:
            return [], {}
        end = first + rig.random.choice([1, 3, 8])
        known_since = rig.time.now - _LAG * rig.lags * rig.random.randrange(2)
        hosts = [
            host
            for host in range(first, end)
            if self.launched.get(host, known_since + 1) <= known_since and host not in self.hidden
        ]
        if not self.fault:
            rig.observer.on_listed(hosts)
        return hosts, {"NextToken": end} if end <= max(self.launched, default=0) else {}

    def _listing(self):
        """For the sources that answer in one piece."""
        hosts, more = self._page(0)
        while more:
            page, more = self._page(more["NextToken"])
            hosts += page
        return hosts

    def describe_auto_scaling_groups(self, **_):
        members = [
            {
                "InstanceId": instance_of(host),
                "LifecycleState": "Terminating" if host in self.rig.stopped else "InService",
            }
            for host in self._listing()
        ]
        return {"AutoScalingGroups": [{"Instances": members}]}

    def list_tasks(self, **_):
        running = (host for host in self._listing() if host not in self.rig.stopped)
        return {"taskArns": [f"task/{task_of(host)}" for host in running]}

    def describe_tasks(self, tasks, **_):
        def described(host):
            address = {"name": "privateIPv4Address", "value": address_of(host)}
            status = "STOPPED" if host in self.rig.stopped else "RUNNING"
            return dict.fromkeys(("lastStatus", "desiredStatus"), status) | {
                "taskArn": f"task/{task_of(host)}",
                "taskDefinitionArn": "web:1",
                "attachments": [{"type": "ElasticNetworkInterface", "details": [address]}],
            }

        return {"tasks": [described(int(each.rpartition("-")[2])) for each in tasks]}

    def describe_task_definition(self, **_):
        web = {"name": "web", "portMappings": [{"name": "http", "containerPort": 80}]}
        return {"taskDefinition": {"networkMode": "awsvpc", "containerDefinitions": [web]}}

    def use_edns(self, **_): ...

    def resolve(self, *_, **__):
        hosts = self.rig.call("resolve", {}, self._listing)
        return [SimpleNamespace(address=address_of(e)) for e in hosts if e not in self.rig.stopped]

    def describe_network_interfaces(self, **_):
        return {"NetworkInterfaces": []}

    def describe_auto_scaling_instances(self, InstanceIds):
        leaving = [each for each in InstanceIds if host_of(each) in self.rig.leaving]
        return {
            "AutoScalingInstances": [
                {"InstanceId": each, "LifecycleState": "Terminating"} for each in leaving
            ]
        }

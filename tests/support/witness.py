"""What Cloud Map, a classic ELB and a target group say of servers, never what pulsemap says."""


class Witness:
    def __init__(self, aws, ids, ports):
        self._aws, self._ports = aws, ports
        self._ids = {ref.kind: id_ for ref, id_ in ids.items()}

    def view(self):
        aws, ids = self._aws, self._ids
        instances = aws.cloudmap.get_instances_health_status(ServiceId=ids["Service"])["Status"]
        states = aws.elb.describe_instance_health(LoadBalancerName=ids["ELB"])["InstanceStates"]
        classic = {each["InstanceId"]: each["State"] for each in states}
        group = aws.elbv2.describe_target_health(TargetGroupArn=ids["TargetGroup"])
        targets = {
            each["Target"]["Port"]: each["TargetHealth"]["State"]
            for each in group["TargetHealthDescriptions"]
        }
        return {
            name: (
                instances.get(name, "not registered"),
                classic.get(f"i-{int(name.rpartition('-')[2]):017x}", "not registered"),
                targets.get(port, "not registered"),
            )
            for name, port in self._ports.items()
        }

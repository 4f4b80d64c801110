"""What a user has in an account, made with AWS's own calls. Real servers stand behind it."""

from unittest.mock import patch

from pulsemap.local.web import WebServer
from tests.support.documents import checks, document
from tests.support.ports import free_port

NAME = "web.corp.internal"
WEB = {"labels": {"app": "web"}}
ZONE = "Z0123456789"
SETTINGS = {"awaitHealthy": "3m", "drain": "5m", "replaceAfter": "5m"}
DISCOVERIES = [
    document("Discovery", "tagged", ec2={"tags": {"Role": "web"}}),
    document("Discovery", "group", autoScaling={"groupName": "shop", **SETTINGS}),
    document("Discovery", "tasks", ecs={"cluster": "prod", "service": "orders"}),
    document("Discovery", "named", dns={"name": NAME}),
]


class Cloud:
    def __init__(self, client, undo):
        self.ec2, self.ecs, self.route53 = map(client, ("ec2", "ecs", "route53"))
        self.autoscaling, self.elbv2 = client("autoscaling"), client("elbv2")
        self._undo, self.port, self.servers, self.addresses = undo, free_port(), {}, {}
        self.vpc = self.ec2.create_vpc(CidrBlock="127.0.0.0/16")["Vpc"]["VpcId"]
        subnet = {"CidrBlock": "127.0.1.0/24", "AvailabilityZone": "us-east-1a"}
        self.subnet = self.ec2.create_subnet(VpcId=self.vpc, **subnet)["Subnet"]["SubnetId"]
        # On an emulator in this process, the zone gets the id that the examples have.
        with patch("moto.route53.models.create_route53_zone_id", lambda **_: ZONE):
            zone = self.route53.create_hosted_zone(Name="corp.internal", CallerReference="test")
        self.zone = zone["HostedZone"]["Id"].rpartition("/")[2]

    def serve(self, id_, address, port=None):
        self.addresses[id_] = address
        self.servers[id_] = WebServer(address, port or self.port)
        self._undo.callback(self.servers[id_].stop)
        return id_

    def at(self, *ids):
        return sorted(self.addresses[each] for each in ids)

    # EC2 and Auto Scaling

    def launch(self, count=1, tags=None, **request):
        pairs = [{"Key": k, "Value": v} for k, v in (tags or {"Role": "web"}).items()]
        request |= {"TagSpecifications": [{"ResourceType": "instance", "Tags": pairs}]}
        launched = self.ec2.run_instances(
            ImageId="ami-1", MinCount=count, MaxCount=count, SubnetId=self.subnet, **request
        )
        return [self.serve(e["InstanceId"], e["PrivateIpAddress"]) for e in launched["Instances"]]

    def retag(self, *ids, role="other"):
        self.ec2.create_tags(Resources=ids, Tags=[{"Key": "Role", "Value": role}])

    def scaling_group(self, name, size):
        data = {"ImageId": "ami-1", "InstanceType": "t3.micro"}
        self.ec2.create_launch_template(LaunchTemplateName=name, LaunchTemplateData=data)
        self.autoscaling.create_auto_scaling_group(
            AutoScalingGroupName=name,
            LaunchTemplate={"LaunchTemplateName": name, "Version": "$Latest"},
            VPCZoneIdentifier=self.subnet,
            MinSize=0,
            MaxSize=9,
            DesiredCapacity=size,
        )
        tagged = [{"Name": "tag:aws:autoscaling:groupName", "Values": [name]}]
        groups = self.ec2.describe_instances(Filters=tagged)["Reservations"]
        instances = (each for group in groups for each in group["Instances"])
        return [self.serve(each["InstanceId"], each["PrivateIpAddress"]) for each in instances]

    # ECS

    def service(self, name, size, mode="awsvpc", mappings=None):
        self.ecs.create_cluster(clusterName="prod")
        mappings = mappings or [{"name": "http", "containerPort": self.port}]
        container = {"name": "app", "image": "app", "memory": 64, "portMappings": mappings}
        self.ecs.register_task_definition(
            family=name, networkMode=mode, containerDefinitions=[container]
        )
        network = {"awsvpcConfiguration": {"subnets": [self.subnet]}}
        on_fargate = {"launchType": "FARGATE", "networkConfiguration": network}
        self.ecs.create_service(
            cluster="prod",
            serviceName=name,
            taskDefinition=name,
            desiredCount=size,
            **(on_fargate if mode == "awsvpc" else {"launchType": "EC2"}),
        )

    def tasks(self, service):
        arns = self.ecs.list_tasks(cluster="prod", serviceName=service)["taskArns"]
        return self.ecs.describe_tasks(cluster="prod", tasks=arns)["tasks"]

    def serve_tasks(self, service):
        def address(task):
            details = task["attachments"][0]["details"]
            return next(each["value"] for each in details if each["name"] == "privateIPv4Address")

        tasks = self.tasks(service)
        return [self.serve(each["taskArn"].rpartition("/")[2], address(each)) for each in tasks]

    # Sinks

    def targets(self, arn):
        found = self.elbv2.describe_target_health(TargetGroupArn=arn)["TargetHealthDescriptions"]
        return sorted(e["Target"]["Id"] for e in found if e["TargetHealth"]["State"] != "draining")

    def record(self, name=NAME, type_="A"):
        sets = self.route53.list_resource_record_sets(HostedZoneId=self.zone)["ResourceRecordSets"]
        return next((e for e in sets if (e["Name"], e["Type"]) == (f"{name}.", type_)), None)

    def values(self, name=NAME, type_="A"):
        return sorted(
            e["Value"] for e in (self.record(name, type_) or {}).get("ResourceRecords", ())
        )

    def upsert(self, *values, name=NAME, **fields):
        plain = {"TTL": 10, "ResourceRecords": [{"Value": each} for each in values]}
        given = {"Name": name, "Type": "A", **(plain if values else {}), **fields}
        batch = {"Changes": [{"Action": "UPSERT", "ResourceRecordSet": given}]}
        self.route53.change_resource_record_sets(HostedZoneId=self.zone, ChangeBatch=batch)

    # Manifests

    def discovery(self, name="web", **spec):
        spec = spec or {"ec2": {"tags": {"Role": "web"}}}
        has_own_ports = "ecs" in spec or spec.get("dns", {}).get("type") == "SRV"
        found = document(
            "Discovery", name, **({} if has_own_ports else {"ports": {"http": self.port}})
        )
        found["spec"] |= WEB | spec
        return found

    def record_set(self, **spec):
        spec = {"hostedZoneId": self.zone, "name": NAME, "workloads": WEB, **spec}
        return document("RecordSet", "web", **{k: v for k, v in spec.items() if v is not None})


def web_checks(**check):
    found = checks(**{"interval": "30s", "successBeforePassing": 1, **check})
    found["spec"]["workloads"] = WEB
    return found

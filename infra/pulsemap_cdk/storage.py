"""The table, the queues and the topic. A change of their construct ids would replace them."""

from itertools import chain
from typing import Any

from aws_cdk import Duration, RemovalPolicy
from aws_cdk import aws_dynamodb as dynamodb
from aws_cdk import aws_sns as sns
from aws_cdk import aws_sqs as sqs
from constructs import Construct

from pulsemap import wiring
from pulsemap.wiring import Queue
from pulsemap_cdk.nag import accept
from pulsemap_cdk.zones import numbered


class Storage(Construct):
    def __init__(
        self, scope: Construct, id: str, removal_policy: RemovalPolicy, probers: int
    ) -> None:
        super().__init__(scope, id)
        recovery = dynamodb.PointInTimeRecoverySpecification(point_in_time_recovery_enabled=True)
        self.table = dynamodb.Table(
            self,
            "Table",
            partition_key=dynamodb.Attribute(name="pk", type=dynamodb.AttributeType.STRING),
            sort_key=dynamodb.Attribute(name="sk", type=dynamodb.AttributeType.STRING),
            billing_mode=dynamodb.BillingMode.PAY_PER_REQUEST,
            stream=dynamodb.StreamViewType.NEW_AND_OLD_IMAGES,
            encryption=dynamodb.TableEncryption.AWS_MANAGED,
            point_in_time_recovery_specification=recovery,
            time_to_live_attribute=wiring.EXPIRY,
            removal_policy=removal_policy,
        )
        # There are two dead-letter queues, because that of a FIFO queue must be FIFO too.
        self.dead_letters = self._queue("DeadLetters", Duration.days(14))
        self.dead_syncs = self._queue("DeadSyncs", Duration.days(14), fifo=True)
        for queue in (self.dead_letters, self.dead_syncs):
            accept(queue, "SQS3", "This is a dead-letter queue.")
        rounds = [numbered("Rounds", number) for number in range(1, probers + 1)]
        # AWS's events join the listings, and EventBridge gives a message no deduplication id.
        by_content = {"content_based_deduplication": True}
        # For each kind of queue, its one queue, or one for each zone.
        self.sources = {
            Queue.ROUNDS: [self._source(id, "probe", self.dead_letters) for id in rounds],
            Queue.SYNCS: [self._source("Syncs", "sync", self.dead_syncs)],
            Queue.UPDATES: [self._source("Updates", "updater", self.dead_syncs)],
            Queue.LISTINGS: [self._source("Listings", "discover", self.dead_syncs, **by_content)],
            Queue.WAVES: [self._source("Waves", "dispatch", self.dead_letters)],
        }
        self.queues = [*chain(*self.sources.values()), self.dead_letters, self.dead_syncs]
        self.topic = sns.Topic(self, "Notifications", enforce_ssl=True)
        accept(self.topic, "SNS2", "It holds names and outputs in passing, and never a secret.")

    def _source(self, id: str, function: str, dead: sqs.Queue, **options: Any) -> sqs.Queue:
        return self._queue(
            id,
            Duration.hours(1),  # The sweep has redone a message's work long before this.
            fifo=dead.fifo,
            visibility_timeout=Duration.seconds(wiring.visibility_timeout(function)),
            dead_letter_queue=sqs.DeadLetterQueue(queue=dead, max_receive_count=wiring.DELIVERIES),
            **options,
        )

    def _queue(self, id: str, retention: Duration, fifo: bool = False, **options: Any) -> sqs.Queue:
        return sqs.Queue(
            self,
            id,
            fifo=fifo or None,  # CloudFormation refuses an explicit false.
            retention_period=retention,
            encryption=sqs.QueueEncryption.SQS_MANAGED,
            enforce_ssl=True,
            **options,
        )

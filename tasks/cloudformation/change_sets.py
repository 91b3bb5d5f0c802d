"""Change sets: made, read, executed, and never left behind."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from reconciler.engine import ReconError, Unclear
from reconciler.targets.aws import AwsCloud, AwsError
from reconciler.tasks.cloudformation.operations import Item, Operation, new_token

_OURS, _PREVIEW = "recon-", "-preview"
_NOTHING_TO_DO = ("didn't contain changes", "No updates are to be performed")
_PENDING = ("CREATE_PENDING", "CREATE_IN_PROGRESS")
_REPLACEMENTS = {"True": "replace", "Conditional": "perhaps replace"}
_ACTIONS = {"Dynamic": "perhaps add or remove"}

# Types whose loss no template can undo. A nested stack may hold any of them.
_DATA_TYPES = """
    Backup::BackupVault Cassandra::Keyspace Cassandra::Table CloudFormation::Stack CodeCommit::Repository
    Cognito::UserPool DocDB::DBCluster DocDB::DBInstance DocDBElastic::Cluster DSQL::Cluster DynamoDB::GlobalTable
    DynamoDB::Table EC2::Volume ECR::Repository EFS::FileSystem ElastiCache::CacheCluster
    ElastiCache::ReplicationGroup ElastiCache::ServerlessCache Elasticsearch::Domain FSx::FileSystem FSx::Volume
    Kinesis::Stream KMS::Key Lightsail::Bucket Lightsail::Database Lightsail::Disk Logs::LogGroup MemoryDB::Cluster
    MSK::Cluster Neptune::DBCluster Neptune::DBInstance NeptuneGraph::Graph OpenSearchServerless::Collection
    OpenSearchService::Domain QLDB::Ledger RDS::DBCluster RDS::DBInstance RDS::GlobalCluster Redshift::Cluster
    RedshiftServerless::Namespace S3::Bucket S3Express::DirectoryBucket S3Tables::Table S3Tables::TableBucket
    SDB::Domain SecretsManager::Secret Timestream::Database Timestream::InfluxDBInstance Timestream::Table
"""
HOLDS_DATA = frozenset(f"AWS::{name}" for name in _DATA_TYPES.split())


def says_nothing_to_do(message: str) -> bool:
    return any(words in message for words in _NOTHING_TO_DO)


class Refused(ReconError):
    def __init__(self, reason: str, remedy: str = "") -> None:
        super().__init__(f"CloudFormation refused the change set: {reason}", remedy=remedy)
        self.reason = reason


class Step(NamedTuple):
    """What a change set does to one resource."""

    verb: str
    resource: str
    type: str

    def __str__(self) -> str:
        return f"{self.verb} {self.resource} ({self.type})"

    @property
    def loses_data(self) -> bool:
        return self.type in HOLDS_DATA and self.verb.endswith(("remove", "replace"))


class ChangeSet:
    def __init__(self, cloud: AwsCloud, arn: str, seconds: float) -> None:
        self._cloud, self._api, self._arn, self._seconds = cloud, cloud.client("cloudformation"), arn, seconds

    def settled(self) -> Item:
        """Its description once CloudFormation has worked it out; empty if it is gone."""

        def poll() -> list[Item] | None:
            item = self._api.optional("describe_change_set", ChangeSetName=self._arn)
            return None if item.get("Status") in _PENDING else [item]

        return self._cloud.wait("the change set", poll, self._seconds)[0]

    def steps(self, within: str = "") -> Iterator[Step]:
        """Those of nested stacks too."""
        for page in self._api.paged("describe_change_set", ChangeSetName=self._arn):
            for change in (each["ResourceChange"] for each in page.get("Changes", ()) if "ResourceChange" in each):
                verb = _REPLACEMENTS.get(change.get("Replacement", "")) or _ACTIONS.get(change["Action"])
                name = within + change["LogicalResourceId"]
                yield Step(verb or change["Action"].lower(), name, change.get("ResourceType", ""))
                if nested := change.get("ChangeSetId"):
                    yield from ChangeSet(self._cloud, nested, self._seconds).steps(f"{name}/")

    def execute(self, operation: Operation, disable_rollback: bool) -> Item:
        try:
            self._api.named_create(
                "execute_change_set",
                ChangeSetName=self._arn,
                DisableRollback=disable_rollback,
                ClientRequestToken=new_token(),
            )
        except Unclear:
            if self.settled().get("ExecutionStatus") == "AVAILABLE":
                raise
        return operation.finish("UPDATE_COMPLETE", lambda: self.settled().get("ExecutionStatus") == "EXECUTE_COMPLETE")

    def discard(self) -> None:
        try:
            self._api.delete_change_set(ChangeSetName=self._arn)
        except AwsError as error:
            if error.code not in ("InvalidChangeSetStatus", "ChangeSetNotFound"):  # an update uses it up
                raise


@contextmanager
def change_set(
    cloud: AwsCloud, item: Item, request: Mapping[str, Any], seconds: float, preview: bool = False
) -> Iterator[ChangeSet | None]:
    """A change set that is ready to execute, or None if there is nothing to change.

    Those that a killed run left go too, once ours is ready: by then a preview that is merely concurrent is done.
    """
    api = cloud.client("cloudformation")
    earlier = [
        ChangeSet(cloud, each["ChangeSetId"], seconds)
        for each in api.pages("list_change_sets", "Summaries", StackName=item["StackId"])
        if each["StackId"] == item["StackId"] and each["ChangeSetName"].startswith(_OURS)
        if not preview or each["ChangeSetName"].endswith(_PREVIEW)
    ]
    token = new_token()
    names = {"StackName": item["StackName"], "ChangeSetName": token + _PREVIEW * preview}
    made = None
    try:
        reply = api.create_change_set(**names, ClientToken=token, ChangeSetType="UPDATE", **request)
        made = ChangeSet(cloud, reply["Id"], seconds)
    except AwsError as error:
        if not says_nothing_to_do(error.message):
            raise Refused(error.message) if error.code == "ValidationError" else error from None
    try:
        is_ready = made is not None and _is_ready(made.settled())
        for each in earlier:
            if each.settled():
                each.discard()
        yield made if is_ready else None
    except BaseException:
        with suppress(ReconError):  # the first failure is the one to report, and the next update tidies up
            if made:
                made.discard()
        raise
    if made:
        made.discard()


def _is_ready(item: Item) -> bool:
    reason = item.get("StatusReason") or "it was deleted by someone else"
    if item.get("Status") != "CREATE_COMPLETE" and not says_nothing_to_do(reason):
        raise Refused(reason)
    return bool(item["Status"] == "CREATE_COMPLETE")

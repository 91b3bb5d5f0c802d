import json

from support.contract import Example
from support.policies import allow, policy, role, role_policy, trust

READ_ONLY = "arn:aws:iam::aws:policy/ReadOnlyAccess"
BOUNDARIES = [policy("boundary"), policy("other-boundary")]
TAGS, OTHER_TAGS = {"cost": "1", "dropped": "soon"}, {"cost": "2"}

EXAMPLES = [
    Example(
        role(
            "web",
            path="/shop/",
            description="Serves the shop",
            max_session_duration=7200,
            permissions_boundary="boundary",
            tags=TAGS,
        ),
        given=BOUNDARIES,
        changes={
            "assume_role_policy": trust("lambda.amazonaws.com"),
            "description": "Still serves it",
            "max_session_duration": 10800,
            "permissions_boundary": "other-boundary",
            "tags": OTHER_TAGS,
        },
        drift=lambda aws, live: aws.client("iam").update_assume_role_policy(
            RoleName=live.name, PolicyDocument=json.dumps(trust("sns.amazonaws.com"))
        ),
    ),
    Example(
        policy(
            "own-prefix",
            policy_document=allow(resource="arn:aws:s3:::home/${aws:username}/*"),
            path="/shop/",
            description="One's own files",
            tags=TAGS,
        ),
        changes={"policy_document": allow("s3:PutObject"), "tags": OTHER_TAGS},
        drift=lambda aws, live: aws.client("iam").create_policy_version(
            PolicyArn=live.arn, PolicyDocument=json.dumps(allow("*")), SetAsDefault=True
        ),
        refused={"cloudformation": ("tags",)},
    ),
    Example(
        role_policy(
            "worker",
            "work",
            policy_document=allow("iam:PassRole", "${{ IAMRole/worker.arn }}"),
            external_policies=["boundary", READ_ONLY],
        ),
        given=[role("worker"), *BOUNDARIES],
        changes={"policy_document": allow(["sqs:SendMessage", "sqs:ReceiveMessage"]), "external_policies": [READ_ONLY]},
        drift=lambda aws, live: aws.client("iam").attach_role_policy(
            RoleName=live.role, PolicyArn="arn:aws:iam::aws:policy/AdministratorAccess"
        ),
    ),
    Example(
        {"kind": "IAMInstanceProfile", "name": "servers", "role": "first", "path": "/shop/", "tags": TAGS},
        given=[role("first"), role("second")],
        changes={"role": "second", "tags": OTHER_TAGS},
        drift=lambda aws, live: aws.client("iam").remove_role_from_instance_profile(
            InstanceProfileName=live.name, RoleName=live.role
        ),
        refused={"cloudformation": ("tags",)},
    ),
    Example(
        {
            "kind": "IAMOIDCProvider",
            "name": "cluster",
            "url": "https://discovery.example.com/shop",
            "client_ids": ["sts.amazonaws.com"],
            "thumbprints": ["a" * 40],
            "tags": TAGS,
        },
        changes={"client_ids": ["shop", "sts.amazonaws.com"], "thumbprints": ["b" * 40], "tags": OTHER_TAGS},
        drift=lambda aws, live: aws.client("iam").update_open_id_connect_provider_thumbprint(
            OpenIDConnectProviderArn=live.arn, ThumbprintList=["c" * 40]
        ),
        unemulated={"changing client_ids": "moto lacks the calls"},
    ),
    Example(
        {
            "kind": "IAMUser",
            "name": "deployer",
            "path": "/shop/",
            "permissions_boundary": "boundary",
            "tags": TAGS,
        },
        given=BOUNDARIES,
        changes={
            "permissions_boundary": "other-boundary",
            "tags": OTHER_TAGS,
        },
        drift=lambda aws, live: aws.client("iam").untag_user(UserName=live.name, TagKeys=["cost"]),
        unemulated={"permissions_boundary": "moto has no boundaries for users"},
        unlike_cloudformation={"path": "Changing it changes the ARN that policies name, so it is not done silently."},
    ),
    Example(
        {
            "kind": "IAMUserPolicy",
            "name": "read",
            "user": "reader",
            "policy_document": allow(),
            "external_policies": [READ_ONLY, "boundary"],
        },
        given=[{"kind": "IAMUser", "name": "reader"}, *BOUNDARIES],
        changes={"policy_document": allow("s3:PutObject"), "external_policies": ["other-boundary"]},
        drift=lambda aws, live: aws.client("iam").delete_user_policy(UserName=live.user, PolicyName=live.name),
    ),
]

from support.contract import Example

EXAMPLES = [
    Example(
        {"kind": "IAMAccessKey", "name": "ci", "user": "key-holder", "status": "Inactive", "secret_file": "ci.json"},
        given=[{"kind": "IAMUser", "name": "key-holder"}],
        changes={"status": "Active"},
        drift=lambda aws, live: aws.client("iam").update_access_key(
            UserName=live.user, AccessKeyId=live.id, Status="Inactive"
        ),
        refused={"cloudformation": ("secret_file",), "terraform": ("secret_file",)},
        not_by_terraform="One manifest cannot serve both: the direct target needs the field that Terraform refuses.",
    ),
]

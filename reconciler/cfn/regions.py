"""What follows from a region's name."""

# The first prefix that fits decides.
_PARTITIONS = (
    ("cn-", "aws-cn", "amazonaws.com.cn"),
    ("us-gov-", "aws-us-gov", "amazonaws.com"),
    ("us-iso-", "aws-iso", "c2s.ic.gov"),
    ("us-isob-", "aws-iso-b", "sc2s.sgov.gov"),
    ("eu-isoe-", "aws-iso-e", "cloud.adc-e.uk"),
    ("us-isof-", "aws-iso-f", "csp.hci.ic.gov"),
    ("eusc-", "aws-eusc", "amazonaws.eu"),
    ("", "aws", "amazonaws.com"),
)

# us-west-1 is left out: accounts see different pairs of its zones.
_REGIONS_BY_ZONE_LETTERS = {
    "abcdef": "us-east-1",
    "abcd": "us-west-2 ap-northeast-2",
    "acd": "ap-northeast-1",
    "abd": "ca-central-1 cn-north-1",
    "abc": """us-east-2 af-south-1 ap-east-1 ap-east-2 ap-northeast-3 ap-south-1 ap-south-2 ap-southeast-1
        ap-southeast-2 ap-southeast-3 ap-southeast-4 ap-southeast-5 ap-southeast-6 ap-southeast-7 ca-west-1
        cn-northwest-1 eu-central-1 eu-central-2 eu-north-1 eu-south-1 eu-south-2 eu-west-1 eu-west-2 eu-west-3
        il-central-1 me-central-1 me-south-1 mx-central-1 sa-east-1 us-gov-east-1 us-gov-west-1""",
}


def partition_and_suffix(region: str) -> tuple[str, str]:
    return next((partition, suffix) for prefix, partition, suffix in _PARTITIONS if region.startswith(prefix))


def usual_zones(region: str) -> list[str] | None:
    for letters, regions in _REGIONS_BY_ZONE_LETTERS.items():
        if region in regions.split():
            return [region + letter for letter in letters]
    return None

"""Which access key is whose. A key takes no tags, so a tag on its user says it. The tag is a storage format."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, Self

PREFIX = "recon:key:"
CREATION_SECONDS = 120
"""How soon after its record a key must have been made to count as the one that the record announces."""


class KeyRecord(NamedTuple):
    """Written before the key is made, and again when its id is known."""

    owner: str
    id: str = ""
    protect: str = ""
    unconfirmed: str = ""
    """Set until the tasks that take the secret have been written, where nothing else keeps it."""
    begun: str = ""
    """While there is no id: when the creation began, by IAM's clock."""
    others: str = ""
    """While there is no id: the keys that the user had then."""

    @classmethod
    def all_in(cls, tags: Iterable[Mapping[str, str]]) -> dict[str, Self]:
        """By the name of the task."""
        records = {}
        for tag in tags:
            values = dict(word.partition("=")[::2] for word in tag["Value"].split())
            if tag["Key"].startswith(PREFIX) and "owner" in values:
                records[tag["Key"].removeprefix(PREFIX)] = cls(*(values.get(name, "") for name in cls._fields))
        return records

    def tag(self, name: str) -> dict[str, str]:
        return {"Key": PREFIX + name, "Value": " ".join(f"{k}={v}" for k, v in self._asdict().items() if v)}

    def age(self, now: float) -> float:
        return now - int(self.begun) if self.begun.isdecimal() else float("inf")

    def key_among(self, keys: Iterable[Any], records: Iterable[Self]) -> Any:
        """The key that it names or, if the run died before naming one, the only one that the run can have made."""
        if self.id:
            return next((key for key in keys if key["AccessKeyId"] == self.id), None)
        known = {*self.others.split("+"), *(record.id for record in records)}
        new = (key for key in keys if key["AccessKeyId"] not in known)
        timely = [key for key in new if -2 <= self.age(key["CreateDate"].timestamp()) <= CREATION_SECONDS]
        return min(timely, key=lambda key: key["CreateDate"], default=None)

"""Where an access key's secret is handed over, as the JSON that the AWS tools take from a `credential_process`."""

import json
import os
from pathlib import Path
from typing import NamedTuple

from reconciler.engine import Problem, ReconError
from reconciler.engine.secrets import remember
from reconciler.files import read_text, write_text
from reconciler.targets.aws import AwsCloud


class Credentials(NamedTuple):
    id: str
    secret: str


class Destination:
    field: str

    def __init__(self, cloud: AwsCloud, place: str) -> None:
        self.cloud, self.place = cloud, place

    def load(self) -> str | None:
        raise NotImplementedError

    def store(self, text: str) -> None:
        raise NotImplementedError

    def remove(self) -> None:
        raise NotImplementedError

    def held(self) -> Credentials | None:
        """None if there is nothing. Something that is not a key has an empty id."""
        if (text := self.load()) is None:
            return None
        try:
            document = json.loads(text)
            held = Credentials(str(document["AccessKeyId"]), str(document["SecretAccessKey"]))
        except (ValueError, KeyError, TypeError):
            return Credentials("", "")
        remember(held.secret)
        return held

    def hand_over(self, key: Credentials) -> None:
        self.store(json.dumps({"Version": 1, "AccessKeyId": key.id, "SecretAccessKey": key.secret}) + "\n")

    def secret_of(self, key_id: str) -> str | None:
        held = self.held()
        return held.secret if held and key_id and held.id == key_id else None

    def check(self, outgoing: str) -> None:
        """It may hold the key that the new one succeeds, and nothing else: that could be someone's only copy."""
        if self.held() and not self.secret_of(outgoing):
            message = f"{self.place} exists, and holds something other than this task's key"
            raise ReconError(Problem(message, "Remove it, or name another place.", (self.field,)))


class SecretFile(Destination):
    field = "secret_file"

    def load(self) -> str | None:
        return read_text(Path(self.place)) if os.path.lexists(self.place) else None

    def store(self, text: str) -> None:
        write_text(Path(self.place), text, mode=0o600)

    def remove(self) -> None:
        try:
            Path(self.place).unlink(missing_ok=True)
        except OSError as error:
            self.cloud.run.warn(f"{self.place} holds the deleted key, and cannot be removed: {error.strerror}")

    def check(self, outgoing: str) -> None:
        super().check(outgoing)
        folder = next(each for each in Path(self.place).parents if os.path.lexists(each))
        if not (folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)):
            raise ReconError(Problem(f"{folder} is not a folder that can be written", path=(self.field,)))


class SecretParameter(Destination):
    field = "secret_parameter"

    def load(self) -> str | None:
        reply = self.cloud.client("ssm").optional("get_parameter", Name=self.place, WithDecryption=True)
        return str(reply["Parameter"]["Value"]) if reply else None

    def store(self, text: str) -> None:
        self.cloud.client("ssm").put_parameter(Name=self.place, Value=text, Type="SecureString", Overwrite=True)

    def remove(self) -> None:
        self.cloud.client("ssm").delete_parameter(Name=self.place)

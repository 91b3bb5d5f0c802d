"""An emulated AWS account behind the fault proxy."""

import json
import subprocess
import sys
from pathlib import Path
from urllib.request import urlopen

import boto3
from botocore.config import Config

from support import ROOT
from support.wire import Wire

ACCOUNT = "123456789012"
REGION = "us-east-1"
AMI, OTHER_AMI = (image["ami_id"] for image in json.loads(Path(__file__).with_name("amis.json").read_text()))


class Aws:
    def __init__(self):
        command = [sys.executable, "-m", "support.emulator"]
        self._process = subprocess.Popen(
            command, cwd=ROOT / "tests", stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        self.direct_url = self._process.stdout.readline().strip()
        assert self.direct_url, "moto did not start"
        self.wire = Wire(self.direct_url)
        self.url = self.wire.url
        self.environment = {"AWS_ENDPOINT_URL": self.url, "AWS_DEFAULT_REGION": REGION}
        self._session = boto3.Session(aws_access_key_id="testing", aws_secret_access_key="testing")
        self._clients = {}

    def client(self, service, region=REGION):
        """A client that goes straight to moto: its calls are not recorded, and meet no fault."""
        if (service, region) not in self._clients:
            config = Config(retries={"total_max_attempts": 1})
            client = self._session.client(service, region, endpoint_url=self.direct_url, config=config)
            self._clients[service, region] = client
        return self._clients[service, region]

    def reset(self):
        """Empty the account, and reset the proxy."""
        self.wire.settle()
        self.wire.reset()
        urlopen(f"{self.direct_url}/moto-api/reset", data=b"").close()

    def close(self):
        self.wire.close()
        self._process.communicate()

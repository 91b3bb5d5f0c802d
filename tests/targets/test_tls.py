"""Real AWS is reached over HTTPS, and the emulator is not. These put TLS in front of it."""

import ssl
from contextlib import closing

import pytest
from werkzeug.serving import load_ssl_context, make_ssl_devcert

from support.contract import write_manifest
from support.wire import Wire

QUEUES = [{"kind": "SQSQueue", "name": f"queue-{n}"} for n in range(5)]


@pytest.fixture
def secure(aws_server, tmp_path, monkeypatch):
    aws_server.reset()
    certificate, key = make_ssl_devcert(str(tmp_path / "server"), "localhost")
    with closing(Wire(aws_server.direct_url, load_ssl_context(certificate, key))) as wire:
        monkeypatch.setenv("AWS_ENDPOINT_URL", wire.url)
        monkeypatch.setenv("AWS_CA_BUNDLE", certificate)
        yield wire


def test_an_apply_reads_the_ca_bundle_once(secure, recon, tmp_path, monkeypatch):
    loads, load = [], ssl.SSLContext.load_verify_locations
    monkeypatch.setattr(ssl.SSLContext, "load_verify_locations", lambda *given: loads.append(load(*given)))
    recon("update", "--yes", "-f", write_manifest(tmp_path, QUEUES)).expect(0)
    assert secure.count("sqs:CreateQueue") == len(QUEUES)
    assert len(loads) == 1


def test_a_certificate_that_is_not_trusted_is_refused(secure, recon, tmp_path, monkeypatch):
    manifest = write_manifest(tmp_path, QUEUES)
    recon("diff", "-f", manifest).expect(2)
    secure.clear()
    monkeypatch.setenv("AWS_CA_BUNDLE", make_ssl_devcert(str(tmp_path / "other"), "localhost")[0])
    assert "certificate verify failed" in recon("diff", "-f", manifest).expect(1).err
    assert not secure.calls


def test_a_certificate_for_another_name_is_refused(secure, recon, tmp_path, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", secure.url.replace("localhost", "127.0.0.1"))
    assert "127.0.0.1' doesn't match" in recon("diff", "-f", write_manifest(tmp_path, QUEUES)).expect(1).err
    assert not secure.calls

"""The image that `verify` pushes, as a registry on this machine receives it."""

import base64
import gzip
import hashlib
import json
import os
import ssl
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qs, urlsplit

import pytest

from tests.support import role_program, run, save

REPOSITORY = "/v2/rackwright/check"
LOGIN = f"Basic {base64.b64encode(b'ada:right').decode()}"


def digest(data):
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


class Registry(BaseHTTPRequestHandler):
    def do_POST(self):
        server, url = self.server, urlsplit(self.path)
        body, query = self.rfile.read(int(self.headers["Content-Length"])), parse_qs(url.query)
        server.logins.append(self.headers["Authorization"])
        request = (self.command, url.path.removeprefix(REPOSITORY))
        if self.headers["Authorization"] != LOGIN:
            self.send_response(401)
        elif request == ("POST", "/blobs/uploads/"):
            self.send_response(202)
            upload = f"https://{self.headers['Host']}{REPOSITORY}/blobs/uploads/1?_state=open"
            self.send_header("Location", upload)
        elif request == ("PUT", "/blobs/uploads/1") and query.get("digest") == [digest(body)]:
            server.blobs[digest(body)] = body
            self.send_response(201)
        elif request == ("PUT", "/manifests/latest"):
            server.manifests[self.headers["Content-Type"]] = json.loads(body)
            self.send_response(201)
        else:
            self.send_response(400)
        self.end_headers()

    do_PUT = do_POST


@pytest.fixture
def registry(tmp_path):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    run(
        *("openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=registry"),
        *("-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate),
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    with HTTPServer(("127.0.0.1", 0), Registry) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        server.logins, server.blobs, server.manifests = [], {}, {}
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def push(registry, tmp_path):
    def as_ada(password="right", is_trusted=True, status=0):
        lines = f"machine head login ada password {password}\n"
        logins = save(tmp_path, f"{lines}machine example.org login site password other\n", "logins")
        address = f"127.0.0.1:{registry.server_port}"
        # The registry is no proxy, so a push that obeyed this would fail.
        variables = {"PATH": os.environ["PATH"], "https_proxy": f"http://{address}"}
        if is_trusted:
            variables["SSL_CERT_FILE"] = str(tmp_path / "certificate.pem")
        command = (
            sys.executable,
            "-I",
            "-c",
            role_program("enroot", "push_check_image.py"),
            address,
            logins,
        )
        return run(*command, env=variables, status=status).stderr

    return as_ada


def test_the_manifest_describes_what_was_uploaded(registry, push):
    push()
    manifest = registry.manifests["application/vnd.docker.distribution.manifest.v2+json"]
    parts = [manifest["config"], *manifest["layers"]]
    sizes = {name: len(blob) for name, blob in registry.blobs.items()}
    assert {part["digest"]: part["size"] for part in parts} == sizes
    config, layer = (registry.blobs[part["digest"]] for part in parts)
    assert json.loads(config)["rootfs"]["diff_ids"] == [digest(gzip.decompress(layer))]


@pytest.mark.skipif(os.geteuid() != 0, reason="chroot needs root")
def test_the_images_shell_runs_with_nothing_else_of_the_node(registry, push, tmp_path):
    push()
    (manifest,) = registry.manifests.values()
    (tmp_path / "layer").write_bytes(registry.blobs[manifest["layers"][0]["digest"]])
    (tmp_path / "root").mkdir()
    run("tar", "-xzf", "layer", "-C", "root", cwd=tmp_path)
    run("chroot", tmp_path / "root", "/bin/sh", "-c", "echo /etc/* >/tmp/seen")
    assert (tmp_path / "root/tmp/seen").read_text() == "/etc/*\n"


def test_a_refused_login_fails_and_does_not_print_the_password(registry, push):
    said = push(password="mistaken", status=1)
    assert "401" in said and "mistaken" not in said
    assert len(registry.logins) == 1


def test_a_registry_that_the_node_does_not_trust_gets_no_password(registry, push):
    assert "CERTIFICATE_VERIFY_FAILED" in push(is_trusted=False, status=1)
    assert registry.logins == []

"""The real docker-registry as a cache: where it listens, and how it fares when it is trimmed."""

import hashlib

import pytest

from tests.lab.campus import NODE, campus_node
from tests.support import eventually

pytestmark = [pytest.mark.lab, pytest.mark.slow]

UPSTREAM = """version: 0.1
storage: {filesystem: {rootdirectory: /srv/upstream}}
http: {addr: "127.0.0.1:5099"}
"""
LAYERS = [letter * 2**20 for letter in "abc"]
STORED = "find /srv/registry/cache -path '*/blobs/*' -name data"


def digest(layer):
    return hashlib.sha256(layer.encode()).hexdigest()


def test_the_cache_keeps_to_its_address_and_its_size(tmp_path):
    with campus_node(tmp_path) as node:
        node.install("docker-registry", "ca-certificates", "openssl", "curl")
        node.run("cat >/srv/upstream.yml", stdin=UPSTREAM)
        for layer in LAYERS:
            name, root = digest(layer), "/srv/upstream/docker/registry/v2"
            blob = f"{root}/blobs/sha256/{name[:2]}/{name}"
            link = f"{root}/repositories/hello/_layers/sha256/{name}"
            node.run(f"mkdir -p {blob} {link} && cat >{blob}/data", stdin=layer)
            node.run(f"printf sha256:{name} >{link}/link")
        node.in_background("docker-registry serve /srv/upstream.yml")
        cache = {"upstream": "http://127.0.0.1:5099", "max_size": "2 MiB"}
        node.describe_pair(registry={"node": "gpu01", "cache": cache})
        # The chroot has no systemd, so these stand in for the two units.
        for name in ("config", "cache"):
            serve = f"runuser -u docker-registry docker-registry serve {name}.yml"
            wait = "until grep -qs rackwright cache.yml; do sleep 1; done; sleep 2"
            node.in_background(
                f"sh -c 'cd /etc/docker/registry; {wait}; until {serve}; do sleep 1; done'"
            )
        node.report("deploy", "--yes", only="registry")
        assert node.report("plan", only="registry")["changes"] == []

        def pull(layer):
            url = f"https://{NODE}:5001/v2/hello/blobs/sha256:{digest(layer)}"
            assert node.run(f"curl -fsS {url}").stdout == layer
            eventually("the stored layer", lambda: digest(layer) in node.run(STORED).stdout, 30)

        for layer in LAYERS:
            pull(layer)
        refused = node.run("curl -ksS https://10.244.3.1:5001/v2/", None)
        assert refused.returncode == 7, refused.output

        unit = "/etc/systemd/system/rackwright-registry-cache-trim.service"
        node.run(f"runuser -u docker-registry -- $(sed -n s/^ExecStart=//p {unit})")
        kept = node.run(STORED).stdout
        assert [digest(layer) in kept for layer in LAYERS] == [False, True, True]
        pull(LAYERS[0])

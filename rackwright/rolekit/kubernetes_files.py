"""For the Kubernetes roles: certificates, kubeconfigs and manifests."""

from datetime import date
from typing import Any

import yaml

from rackwright.model import Cluster
from rackwright.model.data import LOADER
from rackwright.model.kubernetes import server
from rackwright.rolekit.passwords import as_json
from rackwright.rolekit.resources import Content, Secret
from rackwright.rolekit.templates import template


def derived(what: str, *arguments: object) -> Secret:
    """Stands for a function of kubernetes_authority.py, applied to the cluster's seed."""

    def derive(seed: bytes) -> bytes:
        # This import is slow, and `check` never gets here.
        from rackwright.rolekit import kubernetes_authority

        value: bytes = getattr(kubernetes_authority, what)(seed, *arguments)
        return value

    return Secret("kubernetes_seed", derive=derive)


def kubeconfig(
    cluster: Cluster, name: str, group: str, namespace: str = "", last_day: date | None = None
) -> Content:
    where = {"server": server(cluster), "certificate-authority-data": derived("encoded", "root")}
    who = {
        "client-certificate-data": derived("encoded", "client", name, group, last_day),
        "client-key-data": derived("encoded", "private_key", name),
    }
    context = {"cluster": cluster.name, "user": name, "namespace": namespace}
    return as_json(
        {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": cluster.name, "cluster": where}],
            "users": [{"name": name, "user": who}],
            "contexts": [{"name": cluster.name, "context": context}],
            "current-context": cluster.name,
        }
    )


def manifests(module_file: str, name: str, /, **values: object) -> list[dict[str, Any]]:
    """The documents of a YAML template, which has to quote its values with `tojson`."""
    return list(filter(None, yaml.load_all(template(module_file, name, **values), LOADER)))

"""The Kubernetes roles, offline."""

import base64
import json
import re
from datetime import UTC, datetime

import pytest
from cryptography import x509

from rackwright.api import File
from rackwright.blueprints.blueprint import build
from rackwright.engine.changes import resolve
from rackwright.engine.session import Session
from rackwright.engine.vault import Vault
from rackwright.inventory.load import check
from rackwright.model.kubernetes import FOLDER, pod_subnet
from rackwright.rolekit import kubernetes_authority
from tests.support import EXAMPLES, ROOT, example, save
from tests.unit.hosts import fresh_host, summaries

PROBES = dict.fromkeys(("task kubeadm", "kubelet's login", "pods", "cordons"))
PROBES["control plane"] = ""


@pytest.fixture
def site():
    """Beside Kubernetes's, one group is Slurm's."""
    inventory = example("kubernetes-nas")
    slurms = {"names": "batch", "address": "10.40.0.31", "cpus": 8, "memory": "64G"}
    inventory["nodes"].append(slurms | {"gpus": {"model": "a30", "count": 2}})
    return inventory


def files(cluster, name):
    return {file.path: file for _, file in build(cluster, cluster.by_name[name]).of_type(File)}


def objects(cluster, kind):
    listed = json.loads(files(cluster, "master")[f"{FOLDER}/objects.json"].content)
    return [item for item in listed if item["kind"] == kind]


@pytest.mark.parametrize("name", sorted(set(EXAMPLES) - {"kubernetes-nas"}))
def test_a_slurm_site_never_sees_it(cli, tmp_path, name):
    cli("render", ROOT / "inventories" / name, "--out", tmp_path)
    texts = {f"{path} {path.read_text()}" for path in tmp_path.glob("*/**/*") if path.is_file()}
    assert texts
    # These programs, and the portal's pages, are the same for both schedulers.
    counting = re.compile(
        r"\S*/(sum_usage.py|budgets|resetting.py|cluster_pages/\S+|portal-(pages|answers)\S+) "
    )
    found = (text.removeprefix(str(tmp_path)) for text in texts if not counting.match(text))
    assert [text[:80] for text in found if re.search("(?i)kube|kjob", text)] == []


def test_each_node_has_one_scheduler(site, cluster_from):
    cluster = cluster_from(site)
    slurm_conf = files(cluster, "master")["/etc/slurm/slurm.conf"].content
    assert re.findall(r"(?m)^NodeName=(\S+)", slurm_conf) == ["batch"]
    assert not re.search("rtx3090|a6000", slurm_conf)
    labels = {
        item["metadata"]["name"]: item["metadata"]["labels"] for item in objects(cluster, "Node")
    }
    assert labels["train2"]["rackwright/gpu-type"] == "a6000" and "batch" not in labels
    assert not [path for path in files(cluster, "train1") if re.search("slurm|munge", path)]
    assert not [path for path in files(cluster, "batch") if re.search("kube|containerd", path)]
    assert "/usr/local/sbin/node-health" in files(cluster, "train1")


def test_with_no_node_for_slurm_there_is_no_slurm(cluster_from, cli):
    cluster = cluster_from(example("kubernetes-nas"))
    assert not [
        key for key in build(cluster, cluster.head).entries if re.search("slurm|munge", key)
    ]
    guide = files(cluster, "master")["/usr/local/share/cluster-guide/guide.md"].content
    assert "kjob submit" in guide and not re.search("Slurm|sbatch|sacct", guide)


def edit_group(**keys):
    return lambda site: site["nodes"][1].update(keys)


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda site: site.update(partitions={"a": {"nodes": "train1"}}), "belongs to Kubernetes"),
        (lambda site: site["nodes"][0].update(scheduler="kubernetes"), "runs no pods"),
        (lambda site: site["nodes"][0].pop("address"), "needs the address"),
        (edit_group(scheduler="k8s"), "not a known scheduler"),
        (edit_group(os="debian-12"), "containerd 1.7"),
        (edit_group(names="Render[1-6]"), "refuses the name"),
        (edit_group(address="10.40.1.[21-26]"), "one subnet"),
        (edit_group(address="10.244.0.[1-6]"), "holds the node address"),
        (edit_group(address="10.40.0.[251-256]"), "not a host's IPv4"),
        (edit_group(gpus={"model": "a30", "mig": "4g.24gb"}), "mig is only for Slurm"),
        (edit_group(gpus={"model": "a30", "type": ""}), "cannot be labelled"),
        (lambda site: site["kubernetes"].update(pod_network="10.96.0.0/12"), "overlap"),
        (lambda site: site["kubernetes"].update(pod_network="10.0.0.1/16"), "not a network"),
        (lambda site: site["kubernetes"].update(reissued={"eve": 1}), "no user eve"),
        (
            lambda site: site["users"].update({"a_b": {"uid": 3000}, "a-b-3000": {"uid": 3001}}),
            "same namespace",
        ),
    ],
)
def test_mistakes(site, mistakes, edit, cause):
    edit(site)
    assert any(cause in finding.cause for finding in mistakes(site))


def test_a_node_with_two_types_gets_no_job_that_names_one(site, tmp_path):
    site["nodes"][2]["gpus"] = [{"model": "rtx-a6000"}, {"model": "rtx-4090"}]
    loaded = check(save(tmp_path, site))
    assert any("cannot tell the GPUs" in warning.cause for warning in loaded.warnings)
    labels = objects(loaded.cluster, "Node")[-1]["metadata"]["labels"]
    assert labels == {"rackwright/gpu-type": "mixed"}


def test_a_nodes_subnet_does_not_depend_on_the_others(site, cluster_from):
    cluster = cluster_from(site)
    del site["nodes"][1]
    for each in (cluster, cluster_from(site)):
        assert str(pod_subnet(each, each.by_name["train1"])) == "10.244.21.0/24"


@pytest.mark.parametrize(
    ("policy", "hard", "is_scoped"),
    [({"guaranteed_gpus": 3}, "3", True), ({"guaranteed_gpus": 2, "borrowing": False}, "2", False)],
)
def test_the_quota_is_the_policys(site, cluster_from, policy, hard, is_scoped):
    cluster = cluster_from(site | {"policy": policy})
    quotas = [
        q["spec"] for q in objects(cluster, "ResourceQuota") if q["metadata"]["name"] == "gpus"
    ]
    assert [quota["hard"] for quota in quotas] == [{"requests.nvidia.com/gpu": hard}] * 2
    assert ("scopeSelector" in quotas[0]) == is_scoped
    assert ("'borrowed'" in json.dumps(objects(cluster, "ValidatingAdmissionPolicy"))) == is_scoped


@pytest.mark.parametrize(("xids", "value"), [([], None), ([119], "119"), ([94, 119], "94,119")])
def test_the_device_plugin_ignores_the_xids_that_health_does(site, cluster_from, xids, value):
    (plugin,) = objects(cluster_from(site | {"health": {"ignore_xids": xids}}), "DaemonSet")
    (container,) = plugin["spec"]["template"]["spec"]["containers"]
    env = {variable["name"]: variable["value"] for variable in container["env"]}
    assert env.get("DP_DISABLE_HEALTHCHECKS") == value


def test_only_current_kubeconfigs_may_list_the_nodes(site, cluster_from):
    site["kubernetes"]["reissued"] = {"ada": 2}
    cluster = cluster_from(site)
    (binding,) = objects(cluster, "ClusterRoleBinding")
    assert binding["subjects"] == [each["subjects"][0] for each in objects(cluster, "RoleBinding")]
    assert binding["subjects"][0] == {"kind": "User", "name": "ada:2001:2"}


def test_a_kubeconfig_is_private_lasting_and_ends_with_the_account(site, cluster_from):
    site["users"]["ada"]["expires"] = "2030-01-31"
    cluster = cluster_from(site)
    vault = Vault(cluster)
    vault.generate(["kubernetes_seed"])
    file = files(cluster, "master")[f"{FOLDER}/users/ada"]
    assert (file.mode, file.owner) == (0o400, "ada")
    text = resolve(file.content, vault)
    kubernetes_authority.encoded.cache_clear()
    assert resolve(file.content, vault) == text

    config = json.loads(text)
    mine = config["users"][0]["user"]["client-certificate-data"]
    root = config["clusters"][0]["cluster"]["certificate-authority-data"]
    mine, root = (x509.load_pem_x509_certificate(base64.b64decode(pem)) for pem in (mine, root))
    mine.verify_directly_issued_by(root)
    assert mine.not_valid_after_utc == datetime(2030, 1, 31, 23, 59, 59, tzinfo=UTC)
    subject = objects(cluster, "RoleBinding")[0]["subjects"][0]["name"]
    assert mine.subject.rfc4514_string() == f"CN={subject},O=rackwright:users"
    assert subject == "ada:2001:2030-01-31"
    assert not {"/etc/kubernetes/pki/ca.key", file.path} & files(cluster, "train1").keys()


def test_programs_come_from_the_project_or_the_site(site, cluster_from, mistakes, tmp_path):
    sources = "/etc/apt/sources.list.d/rackwright-kubernetes.sources"
    assert "core:/stable:/v1.34/deb/" in files(cluster_from(site), "train1")[sources].content
    supplied = {"url": "https://example.org/a", "sha256": "a" * 64}
    site["kubernetes"]["binaries"] = dict.fromkeys(("kubeadm", "kubelet", "kubectl"), supplied)
    assert sources not in files(cluster_from(site), "train1")
    save(tmp_path, "other", "kubelet")
    site["kubernetes"]["binaries"]["kubelet"] = {"file": "kubelet", "sha256": "a" * 64}
    assert "has the checksum" in mistakes(site)[0].cause


def survey(cluster, **hosts):
    session = Session(cluster)
    for name, differences in hosts.items():
        probes = PROBES | differences.pop("probes", {})
        host = fresh_host(probes=probes, cpus=256, memory=2**20, **differences)
        session.observe(session.run_for(name), host, look_for_blockers=True)
    session.conclude_survey()
    return session


@pytest.mark.parametrize(
    ("probes", "cause"),
    [
        ({"kubelet's login": ""}, "did not set up"),
        ({"task kubeadm": '{"pod_network": "10.8.0.0/16"}'}, "10.8.0.0/16 as pod_network"),
        ({"control plane": "image: registry.k8s.io/kube-apiserver:v1.33.1"}, "1.33 runs here"),
        ({"pods": "user-ada/a render1\nuser-ada/b gone\n"}, "would end the job user-ada/b"),
    ],
)
def test_blockers(site, cluster_from, probes, cause):
    def causes(probes):
        run = survey(cluster_from(site), master={"probes": probes}).runs["master"]
        return {blocker.cause for blocker in run.blockers}

    (new,) = causes(probes) - causes({})
    assert cause in new


def test_a_new_head_waits_for_the_running_pods(site, cluster_from):
    session = survey(cluster_from(site), master={}, train1={"job_ids": ["user-ada/a"]})
    ends = [b.cause for b in session.runs["master"].blockers if "would end" in b.cause]
    assert ends == ["a new, empty control plane would end the running pods: user-ada/a"]
    assert "run kubeadm join" in summaries(session.runs["train1"])


@pytest.mark.parametrize("fix", ["take the role compute from master", "drop containers.docker"])
def test_either_fix_ends_the_clash_between_docker_and_containerd(site, mistakes, cluster_from, fix):
    docker = {"url": "https://mirror.example.org/docker", "suite": "noble", "components": "stable"}
    site |= {"os": "ubuntu-24.04", "containers": {"docker": True}}
    site["packages"] = {"repositories": {"docker": docker}}
    del site["access"]["file_browser_port"]  # Ubuntu 24.04 has no package for it.
    head_roles = site["nodes"][0]["roles"]
    head_roles.append("compute")
    (clash,) = mistakes(site)
    assert "Docker would replace the containerd of master" in clash.cause and fix in clash.fix
    if fix.startswith("take"):
        head_roles.remove("compute")
    else:
        del site["containers"]["docker"]
    assert cluster_from(site).head.name == "master"

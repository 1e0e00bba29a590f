"""A real Kubernetes control plane on the scheduler's head, run natively. It has no kubelet."""

import json
import shlex
import shutil

import yaml

from rackwright.blueprints import blueprint
from rackwright.lab import image
from rackwright.model.kubernetes import TOOL, Kubernetes
from rackwright.rolekit.readings import Refused
from rackwright.rolekit.resources import File, ProbedTask
from tests.support import eventually, run, save

_DAEMONS = ("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler")
_SEED = b"not-a-secret"
# kubeadm writes the flags of etcd 3.6, and Debian has 3.5.
_TOO_NEW_FOR_ETCD = ("--feature-gates=", "--watch-progress-")


def _programs():
    """From where the lab takes them for its guests: conda-forge, and Debian for etcd."""
    release = f"kubernetes={Kubernetes().version}"
    from_conda = ("kubeadm", "kubectl", *_DAEMONS[1:])

    def build(folder):
        conda, root = folder / "conda", folder / "root"
        channel = ("--override-channels", "--channel", "conda-forge")
        run("micromamba", "create", "--yes", "--prefix", conda, *channel, release)
        image.bootstrap("trixie", root, ["etcd-server"], "--variant=extract")
        for program in (root / "usr/bin/etcd", *(conda / "bin" / name for name in from_conda)):
            shutil.copy(program, folder)
        for used in (conda, root):
            shutil.rmtree(used)

    return image.cached("control-plane", (release, from_conda), build)


class ControlPlane:
    """The head's own files and kubeadm's configuration decide all that it does."""

    def __init__(self, slurm):
        self.slurm, self._pids = slurm, {}
        head = blueprint.build(slurm.cluster, slurm.cluster.head)
        shutil.copytree(_programs(), slurm.work / "mnt/programs")
        slurm.run("ln -s /mnt/programs/* /usr/local/bin")
        for role, file in head.of_type(File):
            if role.startswith("kubernetes"):
                self._install(file)
        self._run_kubeadm(next(one for _, one in head.of_type(ProbedTask) if one.name == "kubeadm"))
        self.start("etcd")
        self.start_api_server()
        self.start("kube-controller-manager")
        self.start("kube-scheduler")
        slurm.run(f"{TOOL} apply")

    def _install(self, file):
        """As a deploy does it: a rendered file has neither its secrets nor its owner."""
        parts = [file.content] if isinstance(file.content, str) else file.content
        text = "".join(one if isinstance(one, str) else one.derive(_SEED).decode() for one in parts)
        save(self.slurm.work / "mnt", text, "file")
        self.slurm.run(f"install -D -m {file.mode:o} -o {file.owner} /mnt/file {file.path}")

    def _run_kubeadm(self, task):
        """Those phases of `kubeadm init` that need no kubelet."""
        (action,) = task.decide(Refused(""))
        version = self.slurm.run("kubeadm version -o short").stdout.strip()
        config = action.commands[0].stdin.replace("@VERSION@", version)
        save(self.slurm.work / "mnt", config, "kubeadm.yaml")
        # kubeadm looks for a default route. This one leads nowhere.
        self.slurm.run("ip route add default dev lo")
        for phase in ("certs all", "kubeconfig all", "etcd local", "control-plane all"):
            self.slurm.run(f"kubeadm init phase {phase} --config /mnt/kubeadm.yaml")

    def start(self, name):
        """Runs the command of the static pod that kubeadm has written."""
        pod = yaml.safe_load(self.slurm.run(f"cat /etc/kubernetes/manifests/{name}.yaml").stdout)
        argv = pod["spec"]["containers"][0]["command"]
        if name == "etcd":
            argv = [word for word in argv if not word.startswith(_TOO_NEW_FOR_ETCD)]
        if name == "kube-controller-manager":
            # No kubelet renews a node's lease.
            argv.append("--node-monitor-grace-period=1h")
        started = self.slurm.run(f"setsid {shlex.join(argv)} >>/mnt/{name}.log 2>&1 & echo $!")
        self._pids[name] = int(started.stdout)

    def start_api_server(self):
        def is_ready():
            return self.kubectl("get --raw /readyz", status=None).returncode == 0

        self.start("kube-apiserver")
        eventually("the API server", is_ready, pause=3)

    def kill_api_server(self):
        self.slurm.run(f"kill -KILL {self._pids['kube-apiserver']}")

    def kubectl(self, words, status=0):
        command = f"kubectl --kubeconfig=/etc/kubernetes/super-admin.conf {words}"
        return self.slurm.run(command, status=status)

    def post_status(self, what, status):
        patch = shlex.quote(json.dumps({"status": status}))
        self.kubectl(f"patch {what} --subresource=status --patch {patch}")

    def report_ready(self, node):
        """Stands in for the kubelet and the device plugin. The product has made the Node."""
        room = {
            "cpu": str(node.cpu_count),
            "memory": f"{node.job_memory}Mi",
            "ephemeral-storage": "100Gi",
            "pods": "110",
            "nvidia.com/gpu": str(node.gpu_count),
        }
        ready = {"type": "Ready", "status": "True", "reason": "KubeletReady"}
        status = {"capacity": room, "allocatable": room, "conditions": [ready]}
        self.post_status(f"node {node.name}", status)

    def pod_of(self, user, job):
        """The job's pod, or None."""
        listed = self.kubectl(f"get pods -n user-{user} -l job-name={job} -o json").stdout
        return next(iter(json.loads(listed)["items"]), None)

    def report_running(self, user, job):
        """Stands in for the kubelet, once the scheduler has given the job's pod a node."""

        def placed():
            pod = self.pod_of(user, job)
            return pod and "nodeName" in pod["spec"] and pod

        pod = eventually(f"a node for {job}", placed, pause=2)["metadata"]
        since = pod["creationTimestamp"]
        container = {"name": "job", "ready": True, "state": {"running": {"startedAt": since}}}
        status = {"phase": "Running", "startTime": since, "containerStatuses": [container]}
        self.post_status(f"pod -n user-{user} {pod['name']}", status)

    def report_stopped(self, user, job):
        """Stands in for the kubelet, once the job's pod has been told to end."""

        def ending():
            pod = self.pod_of(user, job)["metadata"]
            return "deletionTimestamp" in pod and pod["name"]

        pod = f"pod -n user-{user} {eventually(f'the end of {job}', ending, pause=2)}"
        self.post_status(pod, {"phase": "Failed"})
        self.kubectl(f"delete {pod} --grace-period=0 --force --ignore-not-found")

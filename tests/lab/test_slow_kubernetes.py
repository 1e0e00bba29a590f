def site():
    def group(name, number, model, **keys):
        hardware = {"cpus": 8, "memory": "64G", "gpus": {"model": model, "count": 2}}
        return {"names": name, "address": f"10.40.0.{number}", **hardware, **keys}

    return {
        "name": "prism",
        "nodes": [
            {"names": "head", "roles": ["head", "login"], "address": "10.40.0.1"},
            group("render", 11, "rtx-3090", scheduler="kubernetes"),
            group("train", 21, "rtx-a6000", scheduler="kubernetes"),
            group("batch", 31, "a100-pcie-40gb"),
        ],
        "mounts": {"/nas": {"type": "nfs", "server": "head"}},
        "shared_folders": {"/nas/faces": {"group": "vision"}},
        "users": {
            "ada": {"uid": 2001, "groups": ["vision"]},
            "grace": {"uid": 2002, "groups": ["speech"]},
        },
        "groups": {"vision": {"gid": 3001}, "speech": {"gid": 3002}},
        "policy": {"guaranteed_gpus": 1, "grace": "10s", "shares": {"vision": 3, "speech": 1}},
        "registry": {"node": "head"},
        "access": {"firewall": {}, "job_logins_only": True},
        "monitoring": {"alerts": {"delay": "30s"}},
    }

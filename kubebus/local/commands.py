"""The command line of each server in the local cluster."""

from collections.abc import Mapping

from kubebus.local.folder import Folder, Stored

# Without kubelets there are no node leases, so the node controller would evict every pod.
_CONTROLLERS = "*,-node-lifecycle-controller,-persistentvolume-attach-detach-controller"


def etcd(folder: Folder, stored: Stored, durable: bool) -> list[str]:
    client, peer = (f"https://127.0.0.1:{stored.ports[name]}" for name in ("etcd", "etcd-peer"))
    tls = {
        "cert-file": folder.pki / "etcd.crt",
        "key-file": folder.pki / "etcd.key",
        "trusted-ca-file": folder.pki / "etcd-ca.crt",
        "client-cert-auth": "true",
    }
    return _flags(
        {
            "data-dir": folder.path / "etcd",
            "listen-client-urls": client,
            "advertise-client-urls": client,
            "listen-peer-urls": peer,
            "initial-advertise-peer-urls": peer,
            "initial-cluster": f"default={peer}",
            **tls,
            **{f"peer-{name}": value for name, value in tls.items()},
            **({} if durable else {"unsafe-no-fsync": "true"}),
        }
    )


def api_server(folder: Folder, stored: Stored) -> list[str]:
    pki = folder.pki
    return _flags(
        {
            "etcd-servers": f"https://127.0.0.1:{stored.ports['etcd']}",
            "etcd-cafile": pki / "etcd-ca.crt",
            "etcd-certfile": pki / "etcd.crt",
            "etcd-keyfile": pki / "etcd.key",
            "bind-address": "127.0.0.1",
            "advertise-address": "127.0.0.1",
            "endpoint-reconciler-type": "none",
            "secure-port": stored.ports["api"],
            "tls-cert-file": pki / "apiserver.crt",
            "tls-private-key-file": pki / "apiserver.key",
            "client-ca-file": pki / "ca.crt",
            "anonymous-auth": "false",
            "authorization-mode": "RBAC",
            "service-account-issuer": "https://kubernetes.default.svc",
            "service-account-key-file": pki / "service-accounts.key",
            "service-account-signing-key-file": pki / "service-accounts.key",
            "service-cluster-ip-range": "10.96.0.0/16",
            "allow-privileged": "true",
            "disable-admission-plugins": "TaintNodesByCondition",
            # It needs progress notifications that etcd 3.4.16 lacks.
            "feature-gates": "WatchList=false",
            "shutdown-watch-termination-grace-period": "1s",
        }
    )


def scheduler(folder: Folder) -> list[str]:
    return _flags(
        {
            "kubeconfig": folder.kubeconfig,
            "leader-elect": "false",
            "secure-port": 0,
            "kube-api-qps": 1000,
            "kube-api-burst": 1000,
        }
    )


def controller_manager(folder: Folder) -> list[str]:
    return scheduler(folder) + _flags(
        {
            "controllers": _CONTROLLERS,
            "pvclaimbinder-sync-period": "1s",
            "root-ca-file": folder.pki / "ca.crt",
            "service-account-private-key-file": folder.pki / "service-accounts.key",
            "flex-volume-plugin-dir": folder.path / "volume-plugins",
        }
    )


def nats_config(folder: Folder, stored: Stored) -> dict[str, object]:
    return {
        "listen": f"127.0.0.1:{stored.ports['nats']}",
        "jetstream": {"store_dir": str(folder.path / "nats")},
        "authorization": {"user": "kubebus", "password": stored.nats_password},
    }


def _flags(values: Mapping[str, object]) -> list[str]:
    return [f"--{name}={value}" for name, value in values.items()]

"""The arguments of tf.distribute.Server, in the daemon's terms.

TensorFlow's objects are known by their shape, so that it need not be imported.
"""

from __future__ import annotations

import json
import operator
from typing import Any, Iterator, Mapping, NamedTuple, Protocol, Sequence, Union, runtime_checkable

Jobs = Mapping[str, Union[Sequence[str], Mapping[int, str]]]


@runtime_checkable
class Message(Protocol):
    """A protocol buffer."""

    def ListFields(self) -> Sequence[tuple[Any, Any]]: ...


@runtime_checkable
class ClusterSpec(Protocol):
    def as_dict(self) -> Jobs: ...


@runtime_checkable
class Resolver(Protocol):
    def cluster_spec(self) -> ClusterSpec: ...


Cluster = Union[Jobs, ClusterSpec, Resolver, Message]

# The fields of a server's ConfigProto: the setting for each, and the unit of its value.
_HONOURED = {
    "operation_timeout_in_ms": ("server.operation_timeout", "ms"),
    "rpc_options.cache_rpc_response": ("response_cache.enabled", None),
    "experimental.collective_group_leader": ("collectives.leader", None),
    "experimental.recv_buf_max_chunk": ("transport.recv_buf_max_chunk", None),
}
_WITHOUT_EFFECT = {
    "device_count", "intra_op_parallelism_threads", "inter_op_parallelism_threads",
    "use_per_session_threads", "session_inter_op_thread_pool", "placement_period", "gpu_options",
    "pluggable_device_options", "rpc_options", "allow_soft_placement", "log_device_placement",
    "device_filters", "graph_options.optimizer_options", "graph_options.rewrite_options",
}
_GROUPS = {"rpc_options", "experimental", "graph_options"}


class Server(NamedTuple):
    jobs: Jobs | None  # None leaves the cluster and the task to TF_CONFIG.
    job_name: str | None
    task_index: int | None
    config: Message | None

    @staticmethod
    def from_arguments(cluster: Cluster | None, job_name: str | None, task_index: int | None,
                       protocol: str | None, config: Message | None) -> Server:
        """As in TensorFlow, an argument overrides what the cluster says."""
        if cluster is None and (job_name is not None or task_index is not None):
            raise ValueError("job_name and task_index need a cluster; TF_CONFIG names its own task")
        given = {"job_name": job_name, "task_index": task_index, "protocol": protocol,
                 "default_session_config": config}
        fields = {} if cluster is None else _as_server_def(cluster)
        fields.update((name, value) for name, value in given.items() if value is not None)

        for name in fields.keys() - given.keys() - {"cluster"}:
            raise ValueError(f"the ServerDef's {name} is not supported")
        if fields.get("protocol") not in (None, "", "grpc"):
            raise ValueError(f"protocol={fields['protocol']!r} is not supported, only 'grpc'")
        return Server(fields.get("cluster"), fields.get("job_name"), fields.get("task_index"),
                      fields.get("default_session_config"))

    def tf_config(self) -> str:
        task = {"type": self.job_name, "index": self.task_index}
        known = {key: value for key, value in task.items() if value is not None}
        return json.dumps({"cluster": self.jobs, "task": known}, default=_plain)

    def reword(self, complaint: str) -> str:
        """The daemon speaks of the TF_CONFIG that we made, and the user knows only arguments."""
        if self.jobs is None:
            return complaint
        return (complaint.replace("TF_CONFIG: task.type", "job_name")
                .replace("TF_CONFIG: task.index", "task_index").replace("TF_CONFIG: ", ""))

    def settings(self) -> dict[str, object]:
        """What `config` stands for, by names such as "server.listen"."""
        if self.config is None:
            return {}
        if _type_name(self.config) != "ConfigProto":
            raise TypeError(f"config must be a ConfigProto, not a {_type_name(self.config)}; "
                            "settings are keywords, and a file is config_file")
        settings = {}
        for name, value in _set_fields(self.config):
            if name in _HONOURED:
                setting, unit = _HONOURED[name]
                settings[setting] = f"{max(value, 0)}{unit}" if unit else value
            elif not {name, name.split(".")[0]} & _WITHOUT_EFFECT:
                raise ValueError(f"config.{name} is not supported in a server's config; "
                                 "set it in the client's")
        return settings


def _type_name(value: object) -> str:
    return type(value).__name__


def _plain(value: Any) -> object:
    """For JSON: any mapping, and NumPy's integers."""
    return dict(value) if isinstance(value, Mapping) else operator.index(value)


def _set_fields(message: Message, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for field, value in message.ListFields():
        if prefix + field.name in _GROUPS:
            yield from _set_fields(value, f"{field.name}.")
        else:
            yield prefix + field.name, value


def _jobs_of(cluster_def: Any) -> Jobs:
    return {job.name: dict(job.tasks) for job in cluster_def.job}


def _as_server_def(cluster: Cluster) -> dict[str, Any]:
    """The fields of a ServerDef that `cluster` determines."""
    if isinstance(cluster, Mapping):
        return {"cluster": cluster}
    if isinstance(cluster, ClusterSpec):
        return {"cluster": cluster.as_dict()}
    if isinstance(cluster, Resolver):
        return {"cluster": cluster.cluster_spec().as_dict(),
                "job_name": getattr(cluster, "task_type", None),
                "task_index": getattr(cluster, "task_id", None),
                "protocol": getattr(cluster, "rpc_layer", None)}
    if _type_name(cluster) == "ClusterDef":
        return {"cluster": _jobs_of(cluster)}
    if _type_name(cluster) == "ServerDef":
        server_def: Any = cluster
        return {"task_index": 0, **dict(_set_fields(cluster)),
                "cluster": _jobs_of(server_def.cluster)}
    raise TypeError("cluster must be a dict, ClusterSpec, ClusterDef, ServerDef or cluster "
                    f"resolver, not a {_type_name(cluster)}")

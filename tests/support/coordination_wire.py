"""A bare client of one task's CoordinationService."""

import queue
import time

import grpc

import schema
from eager_wire import Context

SERVICE = "/tensorflow.CoordinationService/"
PAYLOAD = "type.googleapis.com/tensorflow."


def task(name):
    """"worker1" is task 1 of the job "worker". With a star after it, it is recoverable."""
    plain = name.rstrip("*")
    return dict(job_name=plain[:-1], task_id=int(plain[-1]), recoverable=name != plain)


def name(message):
    return f"{message.job_name}{message.task_id}"


def enrol(worker, spec, index=0, leader="/job:ps/task:0", jobs={}, collective_leader="", **config):
    """A context on task `index` of the job "ps" that turns coordination on."""
    config = dict(service_type="standalone", service_leader=leader, coordinated_job_list=[
        dict(name=job, num_tasks=count) for job, count in jobs.items()]) | config
    cluster = [dict(name=job, tasks=dict(enumerate(addresses))) for job, addresses in spec.items()]
    experimental = dict(coordination_config=config, collective_group_leader=collective_leader)
    return Context(worker, task_index=index, cluster=dict(job=cluster), protocol="grpc",
                   default_session_config=dict(experimental=experimental))


def payloads(call):
    """What came with a failure, by the name of its type."""
    details = dict(call.trailing_metadata()).get("grpc-status-details-bin", b"")
    entries = schema.message("tensorflow.DeviceInfo").FromString(details).device  # The same form.
    return {entry.type_url.removeprefix(PAYLOAD): entry.value for entry in entries}


def verdict(call):
    """The status that a started call ends with, and what TensorFlow's client reads beside it."""
    if call.code() == grpc.StatusCode.OK:
        return f"OK {call.result().counter}" if hasattr(call.result(), "counter") else "OK"
    found = payloads(call)
    words = [call.code().name, "marked" if "CoordinationServiceError" in found else "unmarked"]
    if "BarrierError" in found:
        error = schema.message("tensorflow.BarrierError").FromString(found["BarrierError"])
        words += [error.barrier_id, str(error.counter)]
    return " ".join(words)


class Leader:
    def __init__(self, channel):
        self.channel = channel

    def start(self, method, seconds=60, **fields):
        request, response, _ = schema.method(SERVICE + method)
        stub = self.channel.unary_unary(SERVICE + method, request.SerializeToString,
                                        response.FromString)
        return stub.future(request(**fields), timeout=seconds)

    def ask(self, method, source=None, **fields):
        if source:
            fields["source_task"] = task(source)
        return verdict(self.start(method, **fields))

    def register(self, source, incarnation=1):
        return self.ask("RegisterTask", source, incarnation=incarnation)

    def fail(self, source, code=15, message="bad shard"):
        return self.ask("ReportErrorToService", error_origin=task(source), error_code=code,
                        error_message=message)

    def put(self, key, value=b"", **fields):
        return self.ask("InsertKeyValue", kv=dict(key=key, value=value), **fields)

    def barrier(self, barrier_id, source, tasks=(), counter=0, ms=60_000):
        return self.start("Barrier", barrier_id=barrier_id, source_task=task(source),
                          tasks=map(task, tasks), counter=counter, barrier_timeout_in_ms=ms)

    def wait_at(self, *arguments, **options):
        """Starts a barrier call, and returns it once the leader is known to hold it."""
        return held(lambda: self.barrier(*arguments, **options))

    def states(self, *names):
        answer = self.start("GetTaskState", source_task=map(task, names)).result()
        return [f"{name(info.task)} {info.state} {info.error_code}" for info in answer.task_state]

    def until(self, source, state):
        """Waits for a task to be disconnected (2), connected (3) or in error (4)."""
        deadline = time.monotonic() + 120
        while not (found := self.states(source)[0]).startswith(f"{source} {state}"):
            assert time.monotonic() < deadline, found
            time.sleep(0.01)
        return found


def held(start):
    """A task's second call replaces its first, so the end of one shows that the other waits."""
    calls, ended = [start(), start()], queue.SimpleQueue()
    for call in calls:
        call.add_done_callback(ended.put)
    replaced = ended.get()
    assert replaced.code() == grpc.StatusCode.CANCELLED, replaced
    return calls[replaced is calls[0]]

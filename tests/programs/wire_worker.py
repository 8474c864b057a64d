"""WorkerService call by call: repeated ids, the response cache, cancellation,
stale keys and handles."""

import time

from wire import Worker, outcome

JOBS = {"ps": 1, "cached": 1, "worker": 1}
UNDER_TEST = ("ps", "cached")
# ConfigProto { rpc_options { cache_rpc_response: true } }
CACHE_RPC_RESPONSE = bytes.fromhex("6a022001")


def receive_twice(worker, seen, label):
    graph, step = worker.register(worker.sending(a=1.5, b=2.5)), next(worker.steps)
    ask = dict(step_id=step, rendezvous_key=worker.key("a"), request_id=7)
    if label == "cached":
        early, while_active = (worker.start("RecvTensor", **ask) for _ in range(2))
        time.sleep(0.2)  # Nothing tells a client that its repeat has joined the first call.
    else:
        early, while_active = worker.start_twice("RecvTensor", **ask)
    assert not early.done()
    worker.start("RunGraph", graph_handle=graph, step_id=step, request_id=8).result()
    assert early.result().tensor.tensor_content == b"\0\0\xc0?"
    seen[f"{label}/require_ack"] = early.result().require_ack
    seen[f"{label}/while_active"] = outcome(while_active)
    seen[f"{label}/when_finished"] = worker.outcome("RecvTensor", **ask)
    seen[f"{label}/ack"] = worker.outcome("MarkRecvFinished", request_id=7)
    seen[f"{label}/after_ack"] = worker.outcome("RecvTensor", **ask)
    seen[f"{label}/run_twice"] = worker.outcome("RunGraph", graph_handle=graph, step_id=step,
                                                request_id=8)
    ask = dict(step_id=step, rendezvous_key=worker.key("b"), request_id=9)
    seen[f"{label}/after_run"] = worker.outcome("RecvTensor", **ask)
    worker.start("CleanupGraph", step_id=step).result()
    seen[f"{label}/after_cleanup"] = worker.outcome("RecvTensor", **ask)


def run(cluster):
    cluster.start("ps")
    cluster.start("cached", server_config=CACHE_RPC_RESPONSE,
                  settings="response_cache = { enabled = true; };")
    worker, seen = Worker(cluster.spec["ps"][0]), {}
    receive_twice(worker, seen, "plain")
    receive_twice(Worker(cluster.spec["cached"][0]), seen, "cached")

    graph, step = worker.register(worker.sending(a=1, b=2)), next(worker.steps)
    abandoned, _ = worker.start_twice("RecvTensor", step_id=step, rendezvous_key=worker.key("a"),
                                      request_id=10)
    abandoned.cancel()
    seen["run_after_cancel"] = worker.outcome("RunGraph", graph_handle=graph, step_id=step)
    seen["recv_after_cancel"] = worker.outcome("RecvTensor", step_id=step,
                                               rendezvous_key=worker.key("b"))
    waiting, _ = worker.start_twice("RecvTensor", step_id=step,
                                    rendezvous_key=worker.key("never_sent"), request_id=11)
    worker.start("CleanupGraph", step_id=step).result()
    seen["waiting_at_cleanup"] = outcome(waiting)

    step = next(worker.steps)
    seen["malformed_key"] = worker.outcome("RecvTensor", step_id=step, rendezvous_key="a;b")
    seen["stale_incarnation"] = worker.outcome("RecvTensor", step_id=step,
                                               rendezvous_key=worker.key("a", 1))
    seen["unknown_graph"] = worker.outcome("RunGraph", graph_handle="none", step_id=step)
    in_body = worker.start("RunGraph", graph_handle="none", step_id=step,
                           store_errors_in_response_body=True)
    seen["unknown_graph_in_body"] = in_body.result().status_code
    seen["unknown_session"] = worker.outcome("RunGraph", session_handle="none",
                                             create_worker_session_called=True, graph_handle=graph,
                                             step_id=step)
    seen["unknown_op"] = worker.outcome("RegisterGraph",
                                        graph_def=worker.graph('node { name: "n" op: "NoSuchOp" }'))
    seen["deregister"] = worker.outcome("DeregisterGraph", graph_handle=graph)
    seen["deregister_twice"] = worker.outcome("DeregisterGraph", graph_handle=graph)
    seen["logging"] = worker.outcome("Logging", enable_rpc_logging=True, fetch_step_id=[step],
                                     clear=True)
    seen["tracing"] = worker.outcome("Tracing")
    seen["cleanup_all"] = worker.outcome("CleanupAll")
    seen["unknown_method"] = outcome(
        worker.channel.unary_unary("/tensorflow.WorkerService/Nothing").future(b"", timeout=5))
    return seen

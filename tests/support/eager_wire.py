"""A bare client of one task's EagerService, for checks that TensorFlow's client cannot make."""

import itertools
import queue

import numpy as np
from google.protobuf import text_format

import schema
from wire import RECEIVER, signed

SERVICE = "/tensorflow.eager.EagerService/"
FLOAT = dict(type="DT_FLOAT")
ANONYMOUS = b"cd2c89b7-88b7-44c8-ad83-06c2a9158347"


def floats(value):
    value = np.asarray(value, np.float32)
    return dict(dtype="DT_FLOAT", tensor_content=value.tobytes(),
                tensor_shape=dict(dim=[dict(size=size) for size in value.shape]))


def handle(op_id, output_num=0):
    return dict(op_id=op_id, output_num=output_num)


def release(op_id):
    return dict(handle_to_decref=handle(op_id))


def send(op_id, *values):
    return dict(send_tensor=dict(op_id=op_id, tensors=[floats(value) for value in values]))


def op(op_id, name, *inputs, fields={}, **attrs):
    """An input is an op's id, or an Operation.Input. With the id -1, results come back at once."""
    inputs = [dict(remote_handle=handle(i)) if isinstance(i, int) else i for i in inputs]
    return dict(operation=dict(id=op_id, name=name, op_inputs=inputs, attrs=attrs, **fields))


def variable(op_id, name=ANONYMOUS):
    return op(op_id, "VarHandleOp", dtype=FLOAT, shape=dict(shape={}), shared_name=dict(s=name))


def register(text, component=False):
    function = text_format.Parse(text, schema.message("tensorflow.FunctionDef")())
    return dict(register_function=dict(function_def=function, is_component_function=component))


class Context:
    """A context on the task that `worker`, a wire.Worker, talks to."""

    _ids = itertools.count(1 << 63)

    def __init__(self, worker, keep_alive_secs=0, view=0, context_id=None, **server_def):
        self.worker, self.id = worker, context_id or next(self._ids)
        self.call("CreateContext", keep_alive_secs=keep_alive_secs, context_view_id=view,
                  server_def=dict(job_name="ps", **server_def))

    def request(self, method, **fields):
        return schema.method(SERVICE + method)[0](context_id=self.id, **fields)

    def start(self, method, **fields):
        path = SERVICE + method
        request, response, _ = schema.method(path)
        stub = self.worker.channel.unary_unary(path, request.SerializeToString, response.FromString)
        return stub.future(self.request(method, **fields), timeout=120)

    def call(self, method, **fields):
        return self.start(method, **fields).result()

    def outcome(self, method, **fields):
        return self.start(method, **fields).code().name

    def enqueue(self, *items):
        return self.call("Enqueue", queue=items).queue_response

    def refusal(self, *items):
        call = self.start("Enqueue", queue=items)
        return f"{call.code().name}: {call.details()}"

    def value(self, op_id, output_num=0):
        fetch = op(-1, "Identity", dict(remote_handle=handle(op_id, output_num)), T=FLOAT)
        return np.frombuffer(self.enqueue(fetch)[0].tensor[0].tensor_content, np.float32).tolist()

    def stream(self):
        """A function that sends one request, and the iterator over the replies."""
        path = SERVICE + "StreamingEnqueue"
        request, response, _ = schema.method(path)
        stub = self.worker.channel.stream_stream(path, request.SerializeToString,
                                                 response.FromString)
        requests = queue.SimpleQueue()
        replies = stub(iter(requests.get, None), timeout=120)
        replies.add_done_callback(lambda _: requests.put(None))
        return lambda *items: requests.put(request(context_id=self.id, queue=items)), replies

    def copy_out(self, op_id, name):
        """The item that offers a tensor to RECEIVER."""
        return op(0, "_Send", op_id, T=FLOAT, tensor_name=dict(s=name.encode()),
                  send_device=dict(s=self.worker.device.encode()),
                  recv_device=dict(s=RECEIVER.encode()),
                  send_device_incarnation=dict(i=signed(self.worker.incarnation)))

    def fetch(self, name):
        return self.worker.start("RecvTensor", seconds=120, step_id=signed(self.id),
                                 rendezvous_key=self.worker.key(name))

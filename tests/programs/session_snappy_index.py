"""A checkpoint whose index has Snappy blocks, as published models do. It is repacked here."""

import struct

import numpy as np
import tensorflow.compat.v1 as tf

JOBS = {"ps": 1, "worker": 1}
UNDER_TEST = ("ps",)


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def read_varints(data, at, count):
    numbers = []
    for _ in range(count):
        number = shift = 0
        while True:
            number, shift, at = number | (data[at] & 127) << shift, shift + 7, at + 1
            if data[at - 1] < 128:
                break
        numbers.append(number)
    return numbers, at


def masked_crc32c(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
    crc ^= 0xFFFFFFFF
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def snappy(data):
    """Copies of eight bytes where there is an earlier match, else literals of one."""
    packed, at = bytearray(varint(len(data))), 0
    while at < len(data):
        earlier = data.rfind(data[at:at + 8], 0, at) if at + 8 <= len(data) else -1
        if earlier >= 0:
            packed, at = packed + bytes([7 << 2 | 2]) + struct.pack("<H", at - earlier), at + 8
        else:
            packed, at = packed + b"\0" + data[at:at + 1], at + 1
    return bytes(packed)


def repack(index):
    """`index` must hold one data block."""
    (meta_at, meta_size, top_at, top_size), _ = read_varints(index, len(index) - 48, 4)
    (_, key_size, _), key_at = read_varints(index, top_at, 3)
    key, file = index[key_at:key_at + key_size], bytearray()

    def add(block, kind):
        handle = varint(len(file)) + varint(len(block))
        file.extend(block + kind + struct.pack("<I", masked_crc32c(block + kind)))
        return handle

    data = add(snappy(index[: meta_at - 5]), b"\1")
    meta = add(index[meta_at:meta_at + meta_size], b"\0")
    top = add(
        b"\0" + varint(len(key)) + varint(len(data)) + key + data + struct.pack("<II", 0, 1), b"\0"
    )
    return bytes(file) + (meta + top).ljust(40, b"\0") + index[-8:]


def model():
    return [
        tf.get_variable(f"layer{n}/kernel", initializer=np.full([2, 3], n, np.float32))
        for n in range(12)
    ]


def run(cluster):
    tf.disable_v2_behavior()
    cluster.start("ps")
    server = tf.train.Server(cluster.spec, job_name="worker", task_index=0)
    with tf.Graph().as_default(), tf.Session() as local:
        local.run([v.initializer for v in model()])
        prefix = tf.train.Saver().save(
            local, str(cluster.scratch / "pretrained"), write_meta_graph=False
        )
    index = cluster.scratch / "pretrained.index"
    index.write_bytes(repack(index.read_bytes()))
    assert tf.train.load_variable(prefix, "layer7/kernel")[0, 0] == 7

    with (
        tf.Graph().as_default(),
        tf.device(tf.train.replica_device_setter(1)),
        tf.Session(server.target) as session,
    ):
        variables = model()
        tf.train.init_from_checkpoint(prefix, {"/": "/"})
        session.run(tf.global_variables_initializer())
        return {"restored": session.run(variables)}

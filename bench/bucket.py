"""The rate of a save to MinIO, beside that of a plain parallel upload of the same bytes."""

import argparse
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from minio import Bucket, Minio, is_available, texts
from sized import Graph
from task import Task

MIB = 1 << 20
PART_SIZE, LANES = 8 * MIB, 8  # As the daemon's, and as the defaults of Amazon's own tools.
TURNS = 5


def upload(bucket: Bucket, contents: memoryview) -> None:
    """It neither hashes nor copies, and its threads wait in the kernel."""
    server, path = bucket.server, f"/{bucket.name}/plain"
    upload_id, = texts(server.must("POST", f"{path}?uploads="), "UploadId")

    def send(number: int) -> str:
        code, reply, tag = server.send("PUT", f"{path}?partNumber={number}&uploadId={upload_id}",
                                       contents[(number - 1) * PART_SIZE:number * PART_SIZE])
        assert code == 200, reply
        return f"<Part><PartNumber>{number}</PartNumber><ETag>{tag}</ETag></Part>"

    with ThreadPoolExecutor(LANES) as pool:
        parts = "".join(pool.map(send, range(1, -(-len(contents) // PART_SIZE) + 1)))
    server.must("POST", f"{path}?uploadId={upload_id}",
                f"<CompleteMultipartUpload>{parts}</CompleteMultipartUpload>".encode())


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def measure(bucket: Bucket, task: Task, mib: int) -> dict[str, list[float]]:
    graph, url = Graph(task.worker), f"{bucket.url}/model"
    graph.assign("weights", graph.filled(mib, MIB // 4))
    graph.run()

    def run(add: Callable[[str, list[str]], None]) -> None:
        add(url, ["weights"])
        graph.run()

    run(graph.save)
    contents = memoryview(bucket.get("model.data-00000-of-00001"))
    works: dict[str, Callable[[], None]] = {"plain upload": lambda: upload(bucket, contents),
                                            "save": lambda: run(graph.save),
                                            "restore": lambda: run(graph.restore)}
    rates: dict[str, list[float]] = {name: [] for name in works}
    for _ in range(TURNS):
        for key in bucket.keys():
            bucket.delete(key)
        for name, work in works.items():
            rates[name].append(mib / seconds(work))
    return rates


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mib", type=int, default=512)
    mib = parser.parse_args().mib
    if not is_available():
        return print("The save to a bucket was not measured.")
    with tempfile.TemporaryDirectory(prefix="tw") as scratch, Minio(Path(scratch)) as server:
        bucket = server.new_bucket()
        os.environ.update(server.environment())
        task = Task(scratch, f'storage = {{ roots = [ "{bucket.url}" ]; '
                             f's3_endpoint = "http://{server.address}"; }};')
        with task.cluster:
            rates = measure(bucket, task, mib)
            peak = task.resident("VmHWM") / MIB
    for name, each in rates.items():
        print(f"{name:14}{statistics.median(each):6.0f} MiB/s")
    ratio = statistics.median(map(float.__truediv__, rates["save"], rates["plain upload"]))
    print(f"A save has {ratio:.2f} of the plain upload's rate. "
          f"Memory peaked {peak - mib:.0f} MiB above the model's {mib}.")


if __name__ == "__main__":
    main()

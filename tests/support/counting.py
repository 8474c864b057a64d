"""A step that adds to a variable and sends its value, and many trainers that run it."""

import json
import subprocess

from cluster import tool

FLOAT = "value { type: DT_FLOAT }"
COUNTING = """
    node {{ name: "count" op: "VariableV2" attr {{ key: "dtype" {type} }}
            attr {{ key: "shape" value {{ shape {{}} }} }} }}
    node {{ name: "change" op: "{op}" input: ["count", "one"] attr {{ key: "T" {type} }}
            attr {{ key: "use_locking" value {{ b: true }} }} }}"""


def register(worker):
    """Initialises the variable, and returns the handle of the step's graph."""
    def graph(op):
        sending = worker.sending(one=1).replace('input: "one"', 'input: "change"')
        return worker.register(COUNTING.format(op=op, type=FLOAT) + sending)

    step = next(worker.steps)
    worker.start("RunGraph", graph_handle=graph("Assign"), step_id=step).result()
    worker.start("CleanupGraph", step_id=step).result()
    return graph("AssignAdd")


def start_trainers(address, worker, graph, trainers, steps):
    arguments = [address, graph, worker.key("one"), str(trainers), str(steps)]
    return subprocess.Popen([tool("bench/load"), *arguments], stdout=subprocess.PIPE)


def finish(trainers):
    """What bench/load.c measured."""
    output, _ = trainers.communicate()
    assert trainers.returncode == 0
    return json.loads(output)

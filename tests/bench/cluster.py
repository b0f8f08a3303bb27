"""Fills the lab's API server with nodes and PortMaps, and measures. `tests/bench/cluster` runs it on the lab node."""

import json
import resource
import statistics
import subprocess
import sys
import time

from controller import LOG, PORTWATCH, peak_mebibytes, running, wait_for
from made_up import PORT_MAPS, add_nodes, in_parallel

RUNS = 7


def children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def who(nodes: int) -> tuple[float, float]:
    """The time that it takes, and its own CPU time."""
    began, cpu = time.monotonic(), children_cpu()
    answer = subprocess.run([PORTWATCH, "who", "9100", "-o", "json"], capture_output=True, check=True).stdout
    figures = time.monotonic() - began, children_cpu() - cpu
    if [len(use["nodes"]) for use in json.loads(answer)["uses"]] != [nodes, nodes]:
        sys.exit("who did not give one listener and one claim, each on every node")
    return figures


def bare_list() -> float:
    began = time.monotonic()
    subprocess.run(["kubectl", "get", "--raw", PORT_MAPS + "?resourceVersion=0"], stdout=subprocess.DEVNULL, check=True)
    return time.monotonic() - began


def controller(nodes: int) -> float:
    """Its peak resident memory in MiB, once it has judged every map."""
    with running() as process:
        wait_for(process, "PortInEphemeralRange")
        time.sleep(3)
        if f"holds on {nodes - 1} other nodes" not in LOG.read_text():
            sys.exit(f"the controller did not count every node: {LOG.read_text()[-300:]}")
        return peak_mebibytes(process)


def main() -> None:
    print(f"Medians of {RUNS} runs. A bare list is `kubectl get --raw` of the PortMaps, from the API server's cache.")
    print("nodes   who (s)   its CPU (s)   bare list (s)   ratio   controller's peak (MiB)")
    present, is_within = 0, True
    for nodes in map(int, sys.argv[1:]):
        in_parallel(add_nodes, present, nodes)
        present = nodes
        time.sleep(5)
        elapsed, cpu, bare = map(statistics.median, zip(*((*who(nodes), bare_list()) for _ in range(RUNS))))
        memory = controller(nodes)
        print(f"{nodes:5}   {elapsed:7.2f}   {cpu:11.2f}   {bare:13.2f}   {elapsed / bare:5.2f}   {memory:23.1f}", flush=True)
        is_within &= memory / 100 <= max(1, nodes / 1000) and (nodes < 5000 or elapsed <= 1.5 * bare)
    sys.exit(0 if is_within else "over the target")


main()

"""Gives `check` the files that are hardest for it, and fails if it takes over 1 GiB or a minute to judge or refuse one.

python3 tests/bench/manifests.py target/release/portwatch [NAME...]
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path

LIMIT_MIB, LIMIT_SECONDS = 1024, 60
INPUT_BYTES = 63 << 20


def flow(items: Iterable[str]) -> str:
    return f"[{','.join(items)}]"


def thing(value: str) -> str:
    return f"apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: a}}\ndata: {value}\n---\n"


def pod(name: int, spec: str, container: str = "") -> str:
    metadata = f"{{name: p{name}, labels: {{app: a}}}}"
    spec = f"{{containers: [{{name: a, image: a, {container}}}], {spec}}}"
    return f"apiVersion: v1\nkind: Pod\nmetadata: {metadata}\nspec: {spec}\n---\n"


def service(name: int, spec: str) -> str:
    return f"apiVersion: v1\nkind: Service\nmetadata: {{name: s{name}}}\nspec: {{{spec}}}\n---\n"


def host_ports(ports: Iterable[int]) -> str:
    return "ports: " + flow(f"{{containerPort: {it}, hostPort: {it}}}" for it in ports)


def wide(name: int, size: int) -> str:
    addresses = flow(f"198.18.{it // 250}.{it % 250}" for it in range(size))
    return service(name, f"externalIPs: {addresses}, ports: " + flow(f"{{port: {1 + it}}}" for it in range(size)))


def many(count: int, make: Callable[[int], str]) -> str:
    return "".join(map(make, range(count)))


def repeated(text: str) -> str:
    return text * (INPUT_BYTES // len(text))


def tolerating(count: int) -> str:
    return many(count, lambda it: pod(it, "hostNetwork: true, tolerations: " + flow(["{}"] * 240_000)))


def ordinary(number: int) -> str:
    environment = flow(f"{{name: SETTING_{it}, value: value-{it}}}" for it in range(60))
    workload = pod(number, "", f"env: {environment}, ports: [{{name: http, containerPort: 80}}]").replace(
        "app: a", f"app: a{number}"
    )
    return workload + service(number, f"selector: {{app: a{number}}}, ports: [{{port: 80, targetPort: http}}]")


def near_miss(number: int, length: int) -> str:
    workload = pod(number, "").replace("app: a", f"app: {number:a<{length}}")
    return workload + service(number, f"selector: {{app: {number:b<{length}}}}")


def ingress(name: int, paths: int) -> str:
    backends = flow(f"{{backend: {{service: {{name: s0, port: {{name: p{it}}}}}}}}}" for it in range(paths))
    spec = f"{{rules: [{{http: {{paths: {backends}}}}}]}}"
    return f"apiVersion: networking.k8s.io/v1\nkind: Ingress\nmetadata: {{name: i{name}}}\nspec: {spec}\n---\n"


LABELS = ", ".join(f"k{it}: a" for it in range(120_000))
PROBE = "livenessProbe: {tcpSocket: {port: 80}}"
FILES: dict[str, Callable[[], str]] = {
    "ordinary": lambda: many(8000, ordinary),
    "tiny-maps": lambda: thing(flow(["{a: 1}"] * 1_330_000)),
    "tiny-maps-in-a-pod": lambda: pod(0, "volumes: " + flow(["{a: 1}"] * 1_330_000)),
    "scalars": lambda: repeated(thing(flow(["a"] * 3_990_000))),
    "json": lambda: '{"apiVersion": "v1", "kind": "ConfigMap", "data": ' + flow(["1"] * (INPUT_BYTES // 2)) + "}",
    "joined-json": lambda: repeated("{}"),
    "nested-lists": lambda: "- " + flow(["[[[]]]"] * (INPUT_BYTES // 7)),
    "anchors": lambda: thing(flow(f"&{it:x} a" for it in range(3_990_000))),
    "documents": lambda: repeated("1\n---\n"),
    "tiny-pods": lambda: many(140_000, lambda it: pod(it, "hostNetwork: true")),
    "tolerations": lambda: tolerating(12) + thing(flow(["a"] * 3_990_000)),
    "labels": lambda: (
        many(12, lambda it: pod(it, "hostNetwork: true").replace("app: a", LABELS)) + thing(flow(["a"] * 3_990_000))
    ),
    "long-names": lambda: many(220, lambda it: pod(it, "hostNetwork: true", PROBE).replace(f"p{it}", f"{it:p<250000}")),
    "one-host-port": lambda: many(3000, lambda it: pod(it, "", host_ports([80]))),
    "one-host-port-too-often": lambda: many(50_000, lambda it: pod(it, "", host_ports([80]))),
    "one-probed-port": lambda: many(700, lambda it: pod(it, "hostNetwork: true", PROBE)),
    "many-host-ports": lambda: many(2, lambda it: pod(it, "hostNetwork: true", host_ports(range(1, 10_000)))),
    "many-risks": lambda: many(8, lambda it: pod(it, "", host_ports(range(32_768 + it * 3000, 35_768 + it * 3000)))),
    "wide-services": lambda: many(4, lambda it: wide(it, 50_000)),
    "named-targets": lambda: many(
        5000, lambda it: pod(it, "") + service(it, "selector: {app: a}, ports: [{port: 80, targetPort: web}]")
    ),
    "numbered-targets": lambda: many(
        2000,
        lambda it: pod(it, "", "ports: [{containerPort: 81}]") + service(it, "selector: {app: a}, ports: [{port: 80}]"),
    ),
    "near-selectors": lambda: many(2000, lambda it: near_miss(it, 8)),
    "long-near-selectors": lambda: many(135, lambda it: near_miss(it, 320)),
    "ingresses": lambda: many(20, lambda it: ingress(it, 10_000)) + wide(0, 2000),
    "overlays": lambda: many(1400, lambda it: pod(it, "hostNetwork: true")) + pod(-1, "") * 1400,
}


def measure(binary: str, file: Path) -> tuple[float, float, str]:
    command = [binary, "check", "-o", "json", "-f", str(file)]
    began = time.monotonic()
    with tempfile.TemporaryFile() as errors:
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=errors, env={"KUBECONFIG": os.devnull})
        _, status, usage = os.wait4(process.pid, 0)
        errors.seek(0)
        refusal = errors.read().decode().replace(str(file), "").strip()
    code = os.waitstatus_to_exitcode(status)
    if code not in (0, 1, 2):
        sys.exit(f"check ended with {code}: {refusal}")
    return usage.ru_maxrss / 1024, time.monotonic() - began, refusal if code == 2 else "judged"


def write(name: str, file: Path) -> None:
    """In a child, since a process begins with its parent's peak memory."""
    if (child := os.fork()) == 0:
        file.write_text(FILES[name]())
        os._exit(0)
    os.waitpid(child, 0)


def main() -> None:
    is_within = True
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "input.yaml")
        for name in sys.argv[2:] or FILES:
            write(name, file)
            peak, seconds, outcome = measure(sys.argv[1], file)
            print(
                f"{name:24} {file.stat().st_size / 1e6:5.1f} MB {peak:6.0f} MiB {seconds:5.1f} s   {outcome}",
                flush=True,
            )
            is_within &= peak <= LIMIT_MIB and seconds <= LIMIT_SECONDS
    sys.exit(0 if is_within else "over the target")


main()

"""Draws sets of pods and NetworkPolicies, and prints what network-config-analyzer makes of each, as one line of JSON.

    analyzed.py COUNT

Set N is drawn from the seed N. `agent/tests/second_opinion.rs` compares portwatch with it.
"""

import contextlib
import copy
import itertools
import json
import sys
import tempfile
from pathlib import Path
from random import Random

from nca.CoreDS.Peer import BasePeerSet, IpBlock
from nca.CoreDS.ProtocolSet import ProtocolSet
from nca.NetworkConfig.ResourcesHandler import ResourcesHandler

NAMESPACES = ["shop", "bank", "tools"]
POD_LABELS = {"app": ["web", "db", "cache"], "tier": ["front", "back"], "track": ["stable"]}
NAMESPACE_LABELS = {"team": ["red", "blue"], "stage": ["live"]}
PROTOCOLS = ["TCP", "UDP", "SCTP"]
PORTS = [53, 80, 81, 8080]
PORT_NAMES = ["http", "dns"]
# Each network, with some that lie inside it.
BLOCKS = {
    "0.0.0.0/0": ["10.0.0.0/8", "203.0.113.0/24"],
    "203.0.113.0/24": ["203.0.113.0/25", "203.0.113.200/32"],
    "10.0.0.0/8": ["10.1.0.0/16"],
    "2001:db8::/32": ["2001:db8:1::/48"],
}
ADDRESSES = ["203.0.113.7", "203.0.113.200", "10.1.2.3", "10.2.0.1", "2001:db8:1::5", "2001:db8:2::5"]


def some(random, items, least=0, most=2):
    return random.sample(list(items), random.randint(least, min(most, len(items))))


def labels(random, choices):
    return {key: random.choice(choices[key]) for key in some(random, choices, most=3)}


def selector(random, choices):
    drawn = {}
    if random.random() < 0.5:
        drawn["matchLabels"] = {
            key: random.choice(choices[key]) for key in some(random, choices, 1, random.choice([1, 1, 2]))
        }
    if random.random() < 0.35:
        drawn["matchExpressions"] = [expression(random, key, choices[key]) for key in some(random, choices, 1)]
    return drawn


def expression(random, key, values):
    operator = random.choice(["In", "NotIn", "Exists", "DoesNotExist"])
    return {"key": key, "operator": operator} | ({"values": some(random, values, 1)} if operator.endswith("In") else {})


def peer(random):
    if random.random() < 0.25:
        cidr = random.choice(list(BLOCKS))
        left_out = some(random, BLOCKS[cidr])
        return {"ipBlock": {"cidr": cidr} | ({"except": left_out} if left_out else {})}
    choices = {
        "podSelector": POD_LABELS,
        "namespaceSelector": NAMESPACE_LABELS | {"kubernetes.io/metadata.name": NAMESPACES},
    }
    return {field: selector(random, choices[field]) for field in some(random, choices, 1)}


def port(random):
    forms = [
        {},
        {"port": random.choice(PORTS)},
        {"port": random.choice(PORT_NAMES)},
        {"port": random.choice([53, 80]), "endPort": random.choice([80, 81])},
    ]
    return random.choices(forms, [1, 4, 2, 2])[0] | (
        {"protocol": random.choice(PROTOCOLS)} if random.random() < 0.5 else {}
    )


def rule(random, peers):
    parts = {peers: peer, "ports": port}
    return {
        field: [draw(random) for _ in range(random.randint(0, 2))]
        for field, draw in parts.items()
        if random.random() < 0.8
    }


def policy(random, number):
    spec = {"podSelector": selector(random, POD_LABELS)}
    for side, peers in [("ingress", "from"), ("egress", "to")]:
        if random.random() < 0.65:
            spec[side] = [rule(random, peers) for _ in range(random.randint(0, 3))]
    if random.random() < 0.6:
        spec["policyTypes"] = some(random, ["Ingress", "Egress"], 1)
    metadata = {"name": f"policy-{number}", "namespace": random.choice(NAMESPACES)}
    return {"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": metadata, "spec": spec}


def pod(random, number):
    ports = [
        {"name": name, "containerPort": random.choice(PORTS), "protocol": random.choice(PROTOCOLS[:2])}
        for name in some(random, PORT_NAMES)
    ]
    metadata = {"name": f"pod{number}", "namespace": random.choice(NAMESPACES), "labels": labels(random, POD_LABELS)}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": metadata,
        "spec": {"containers": [{"name": "main", "image": "main", "ports": ports}]},
    }


def namespace(random, name):
    metadata = {"name": name, "labels": labels(random, NAMESPACE_LABELS) | {"kubernetes.io/metadata.name": name}}
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}


def draw(seed):
    random = Random(seed)
    objects = [namespace(random, name) for name in NAMESPACES] + [pod(random, number) for number in range(6)]
    return objects + [policy(random, number) for number in range(random.randint(1, 5))]


def for_analyzer(item):
    """The same object, without the four forms that the analyzer takes otherwise than the API server does."""
    if item["kind"] != "NetworkPolicy":
        return item
    spec = copy.deepcopy(item["spec"])
    rules = spec.get("ingress", []) + spec.get("egress", [])
    peers = [peer for it in rules for peer in it.get("from", []) + it.get("to", []) if "namespaceSelector" in peer]
    for it in [it for peer in peers for it in peer.get("podSelector", {}).get("matchExpressions", [])]:
        # It looks for a bare key only in the policy's own namespace, whatever the namespaceSelector beside it says.
        if "values" not in it:
            it |= {"operator": "In" if it["operator"] == "Exists" else "NotIn", "values": POD_LABELS[it["key"]]}
    if "policyTypes" in spec:
        # It refuses the types in the other order, and rules of a type that is not listed. The API server ignores those.
        spec["policyTypes"] = sorted(spec["policyTypes"], reverse=True)
        for side in {"Ingress", "Egress"} - set(spec["policyTypes"]):
            spec.pop(side.lower(), None)
    elif spec.get("egress") == []:
        # It would deny all egress. The API server adds the type Egress only where there is a rule.
        del spec["egress"]
    return item | {"spec": spec}


def ends(peers):
    """The names of the pods among them, and the addresses."""
    blocks = [it for it in peers if isinstance(it, IpBlock)]
    addresses = [it for it in ADDRESSES if any(IpBlock(it).contained_in(block) for block in blocks)]
    return [it.name for it in peers if not isinstance(it, IpBlock)] + addresses


def admitted(objects, file):
    """Each call that the analyzer admits, as CALLER CALLEE PORT/PROTOCOL."""
    file.write_text("".join(f"---\n{json.dumps(for_analyzer(it), indent=1)}\n" for it in objects))
    BasePeerSet.reset()
    with contextlib.redirect_stdout(sys.stderr):
        config = ResourcesHandler().get_network_config(None, None, None, [str(file)])
        allowed = config.allowed_connections().all_allowed_conns
    calls = set()
    for cube in map(allowed.get_connectivity_cube, allowed):
        protocols = [
            it
            for it in PROTOCOLS
            if ProtocolSet.get_protocol_set_with_single_protocol(it).contained_in(cube["protocols"])
        ]
        ports = [it for it in PORTS if it in cube["dst_ports"].port_set]
        all_four = itertools.product(ends(cube["src_peers"]), ends(cube["dst_peers"]), ports, protocols)
        calls |= {f"{caller} {callee} {number}/{protocol.lower()}" for caller, callee, number, protocol in all_four}
    return sorted(calls)


def main():
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(int(sys.argv[1])):
            objects = draw(seed)
            calls = admitted(objects, Path(folder) / "set.yaml")
            print(
                json.dumps(
                    {"seed": seed, "objects": objects, "addresses": ADDRESSES, "ports": PORTS, "admitted": calls}
                )
            )


main()

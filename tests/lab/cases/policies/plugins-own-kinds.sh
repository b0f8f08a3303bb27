# The cluster has a plugin's own kind of policy, which may admit what a NetworkPolicy denies.
# lab: own
kubectl create -f - <<<'{"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": "ciliumnetworkpolicies.cilium.io"},
  "spec": {"group": "cilium.io", "scope": "Namespaced", "names": {"kind": "CiliumNetworkPolicy", "plural": "ciliumnetworkpolicies"},
  "versions": [{"name": "v2", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}}]}}'
server open 7737
server shut 7738
policy deny-all 'podSelector: {}, policyTypes: [Ingress]'
drop FORWARD -p tcp --dport 7738
pod friend pod "poll=$(pod_ip open),7737"
pod rival pod "poll=$(pod_ip shut),7738"
PATIENCE=120 expect Warning CallsBlocked Pod/shut deny-all 'ciliumnetworkpolicies.cilium.io, which were not read'
replies 1 'Its calls work.*deny-all.*ciliumnetworkpolicies' why pod/open --from pod/friend
refuse 130 '.reason == "PolicyNotEnforced"'

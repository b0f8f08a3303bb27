# One Service leads to a closed port. However an error message names it, `why` gives the same cause, and calls its other port well.
# stack: dual
workload StatefulSet db 'serviceName: db-peers' pod 'listen=tcp,::,5433 listen=tcp,::,9187' 'ports: [{containerPort: 5432, hostPort: 15432}]'
service db 'type: LoadBalancer, ipFamilyPolicy: RequireDualStack, externalIPs: [192.0.2.71],
  ports: [{name: sql, port: 5432, nodePort: 31432}, {name: stats, port: 9187}]'
apply <<<"{apiVersion: v1, kind: Service, metadata: {name: db-peers}, spec: {clusterIP: None, selector: {app: db}, ports: [{port: 5432}]}}"
k patch service db --subresource=status -p '{"status": {"loadBalancer": {"ingress": [{"ip": "192.0.2.70"}, {"ip": "2001:db8:1::70"}, {"hostname": "lb.example"}]}}}'
apply <<<"{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: front}, spec: {rules: [{host: orders.example,
  http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: db, port: {name: sql}}}}]}}]}}"
for kind in Validating Mutating; do
  apply <<<"{apiVersion: admissionregistration.k8s.io/v1, kind: ${kind}WebhookConfiguration, metadata: {name: guard}, webhooks: [{name: ${kind,}.shop.example,
    admissionReviewVersions: [v1], sideEffects: None, clientConfig: {service: {namespace: $NS, name: db, port: 5432}}}]}"
done
ready db
read -r service6 service4 <<<"$(k get service db -o 'jsonpath={.spec.clusterIPs[*]}')"
read -r pod6 pod4 <<<"$(k get pod db-0 -o 'jsonpath={.status.podIPs[*].ip}')"
read -r node6 node4 <<<"$(kubectl get node node-a -o 'jsonpath={.status.addresses[?(@.type=="InternalIP")].address}')"
[[ $service6$pod6$node6 != *.* && -n $node4 ]] || fail "setup: the lab is not dual-stack with IPv6 first"
refuses "$service4" 5432
refuses "$pod6" 5432
within 30 connects "$service4" 9187 || fail "setup: the other port does not work"
[[ -z $SYMPTOMS_ONLY ]] || exit 0
sees podListener 5433 db
why 1 5433 service/db:5432

# The chart's role for the plugin's users is enough.
kubectl create clusterrolebinding "$NS" --clusterrole=portwatch-viewer --user=reader >/dev/null
# gives STATUS CAUSES DESTINATION [FLAG...]
gives() {
  local said status=0
  said=$("$PORTWATCH" why --as reader -o json "${@:3}" 2>&1) || status=$?
  [[ $status == "$1" && $said != *sesame* && $(sed -n '/^{/,/^}/p' <<<"$said" | jq -r '[.steps[].cause | select(. != "")] | unique | join(",")') == "$2" ]] ||
    fail "why $3: wanted $1 and \"$2\", got $status: $(tr -s '\n ' ' ' <<<"$said")"
  [[ $1 == 0 || $said == *'tcp [::]:5433'* ]] || fail "why $3 does not say where the pod listens"
}
for host in "$service4" "[$service6]" "$pod4" "[$pod6]" 192.0.2.70 '[2001:db8:1::70]' 192.0.2.71 lb.example \
  "db.$NS"{,.svc,.svc.cluster.local,.svc.cluster.local.} "db-peers.$NS" "db-0.db-peers.$NS"{,.svc.cluster.local} "${pod4//./-}.$NS.pod.cluster.local"; do
  gives 1 no-listener "$host:5432"
  gives 0 '' "$host:9187"
done
for destination in {"$node4","[$node6]",node-a,node/node-a}:{31432,15432} "postgres://app:sesame@db.$NS"{:5432,}/orders "postgres://app:sesame@[$service6]/orders" \
  "db.$NS/$service4:5432" https://orders.example/cart {validating,mutating}webhookconfiguration/guard webhook/mutating.shop.example; do
  gives 1 no-listener "$destination"
done
for destination in {svc/db,db,sts/db,pod/db-0,db-0.db-peers}:5432 ingress/front; do gives 1 no-listener "$destination" -n "$NS"; done

replies 1 'no such port.*5432/tcp and 9187/tcp.*5433' why "$service4:5433"
replies 2 'ambiguous.*validatingwebhookconfiguration/guard.*mutatingwebhookconfiguration/guard' why webhook/guard
replies 2 'db-peers has no pod db-1' why db-1.db-peers:5432
replies 0 '5433/tcp +:: +podListener +pod @/db-0' map --pod-network
[[ $("$PORTWATCH" map) != *podListener* ]] || fail "map shows pods' own ports unasked"

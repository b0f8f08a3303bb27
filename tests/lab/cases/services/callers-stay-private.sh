# By default an Event does not tell a tenant the names of another namespace's pods. `why`, which needs more rights, has them.
# tier: quick
server shop 7636
service shop 'ports: [{port: 80, targetPort: 7635}]'
routed shop
address=$(cluster_ip shop) own=$NS
use_namespace elsewhere-7635
pod merger-plan pod "poll=$address,80"
NS=$own
PATIENCE=90 expect Warning ServiceUnreachable Service/shop 7635
replies 1 merger-plan why service/shop
refuse 0 '.message | test("merger-plan")'

//! Which kinds of policy the API server has beside NetworkPolicy. Anybody may ask that, and none of their objects is read.

use http::{Request, header};
use portwatch_model::printable;
use serde::Deserialize;

use crate::{ApiError, Cluster};

/// All groups with their resources in one answer, as from Kubernetes 1.30, and from 1.27.
const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,\
                          application/json;g=apidiscovery.k8s.io;v=v2beta1;as=APIGroupDiscoveryList";

#[derive(Deserialize)]
struct Groups {
    items: Vec<Group>,
}

#[derive(Deserialize)]
struct Group {
    metadata: crate::objects::Version,
    #[serde(default)]
    versions: Vec<Version>,
}

#[derive(Deserialize)]
struct Version {
    #[serde(default)]
    resources: Vec<Resource>,
}

#[derive(Deserialize)]
struct Resource {
    resource: String,
}

/// Cilium, Calico, Antrea, the clouds and AdminNetworkPolicy all name theirs so.
fn is_a_policy(group: &str, resource: &str) -> bool {
    let is_read = group == "networking.k8s.io" && resource == "networkpolicies";
    // Multus' are for a pod's other networks.
    resource.ends_with("networkpolicies") && !is_read && group != "k8s.cni.cncf.io"
}

impl Cluster {
    pub async fn list_other_policy_kinds(&self) -> Result<Vec<String>, ApiError> {
        let request = Request::get("/apis").header(header::ACCEPT, AGGREGATED);
        let request = request.body(Vec::new()).map_err(kube::Error::HttpError)?;
        let answer = tokio::time::timeout(self.request_timeout, self.client.request_text(request));
        let Groups { items } = serde_json::from_str(&answer.await.map_err(|_| ApiError::Silent)??)?;
        let mut resources = Vec::new();
        for Group { metadata, versions } in &items {
            let all = versions.iter().flat_map(|it| &it.resources);
            let policies = all.filter(|it| is_a_policy(&metadata.name, &it.resource));
            let name = |it: &Resource| format!("{}.{}", it.resource, metadata.name);
            resources.extend(policies.map(|it| printable(name(it).as_bytes())));
        }
        resources.sort();
        resources.dedup();
        Ok(resources)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::scripted::server;

    async fn kinds(answer: Value) -> Result<Vec<String>, ApiError> {
        let (client, _) = server(move |_| (200, answer.clone()));
        Cluster::with(client).list_other_policy_kinds().await
    }

    #[tokio::test]
    async fn a_plugins_own_kinds_are_found_and_an_answer_with_no_resources_proves_nothing() {
        let group = |name: &str, resources: &[&str]| {
            let resources = Value::from_iter(resources.iter().map(|it| json!({"resource": it})));
            json!({"metadata": {"name": name}, "versions": [{"resources": resources}, {"resources": resources}]})
        };
        let groups = [
            group("networking.k8s.io", &["ingresses", "networkpolicies"]),
            group("crd.projectcalico.org", &["ippools", "networkpolicies"]),
            group("policy.networking.k8s.io", &["adminnetworkpolicies"]),
            group("k8s.cni.cncf.io", &["multi-networkpolicies"]),
        ];
        assert_eq!(
            kinds(json!({"items": groups})).await.unwrap(),
            [
                "adminnetworkpolicies.policy.networking.k8s.io",
                "networkpolicies.crd.projectcalico.org"
            ]
        );
        let of_older_server = json!({"groups": [{"name": "cilium.io"}]});
        assert!(kinds(of_older_server).await.is_err());
    }
}

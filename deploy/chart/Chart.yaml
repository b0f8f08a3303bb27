apiVersion: v2
name: portwatch
description: Explains why a Kubernetes pod cannot bind its port, and why calls fail
type: application
version: 0.2.0
appVersion: 0.2.0
# Without -0, a version with a suffix such as 1.34.1-gke.1 would be refused as a pre-release.
kubeVersion: ">=1.30.0-0"

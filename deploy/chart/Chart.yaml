apiVersion: v2
name: portwatch
description: Names who holds the port when a Kubernetes pod cannot bind it
type: application
version: 0.2.0
appVersion: 0.2.0
# Without -0, a version with a suffix such as 1.34.1-gke.1 would be refused as a pre-release.
kubeVersion: ">=1.30.0-0"

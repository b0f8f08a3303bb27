apiVersion: v2
name: portwatch
description: Names who holds the port when a Kubernetes pod cannot bind it
type: application
version: 0.1.0
appVersion: 0.1.0

//! Kubernetes: objects to model, findings to Events, and the PortMap.

//! Linux: sock_diag, /proc, cgroups, namespaces and eBPF.

//! Pods' names without an API server, from the kubelet's log folders: `NAMESPACE_NAME_UID`.

use std::sync::{Arc, mpsc};
use std::time::Duration;

use portwatch_model::{PodRef, PodUid, printable};

/// The logs may be on a mount that hangs.
const PATIENCE: Duration = Duration::from_millis(500);

pub fn pod_names() -> Vec<Arc<PodRef>> {
    let (send, receive) = mpsc::channel();
    let _ = std::thread::Builder::new().spawn(move || {
        let folders = std::fs::read_dir("/proc/1/root/var/log/pods")
            .into_iter()
            .flatten()
            .flatten();
        send.send(
            folders
                .filter_map(|folder| parse(&printable(folder.file_name().as_encoded_bytes())))
                .collect(),
        )
    });
    receive.recv_timeout(PATIENCE).unwrap_or_default()
}

fn parse(folder: &str) -> Option<Arc<PodRef>> {
    let mut parts = folder.split('_').map(String::from);
    let (namespace, name, uid) = (parts.next()?, parts.next()?, PodUid(parts.next()?));
    Some(Arc::new(PodRef {
        namespace,
        name,
        uid,
        ..PodRef::default()
    }))
}

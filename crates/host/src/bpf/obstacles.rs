//! Why the kernel refuses eBPF, and the cure. The kernel itself says only EPERM or EINVAL.

use aya::util::KernelVersion;
use rustix::process::{Resource, getrlimit};

use super::Unavailable;

/// The maps and programs take about 2 MiB, and all of root's count against one limit.
const AMPLE_LOCKED_MEMORY: u64 = 64 << 20;

/// What is known of the machine.
struct Machine {
    kernel: Option<KernelVersion>,
    /// As in `none [integrity] confidentiality`.
    lockdown: String,
    /// None for no limit.
    locked_memory: Option<u64>,
}

/// Puts the likely cause before the kernel's own words.
pub(super) fn explained(Unavailable(error): Unavailable) -> Unavailable {
    // A container has no securityfs of its own.
    let lockdown = std::fs::read_to_string("/proc/1/root/sys/kernel/security/lockdown");
    let machine = Machine {
        kernel: KernelVersion::current().ok(),
        lockdown: lockdown.unwrap_or_default(),
        locked_memory: getrlimit(Resource::Memlock).current,
    };
    Unavailable(match machine.obstacle() {
        Some(obstacle) => format!("{obstacle} ({error})"),
        None => error,
    })
}

impl Machine {
    fn obstacle(&self) -> Option<String> {
        let is_before = |minor| {
            self.kernel
                .is_some_and(|it| it < KernelVersion::new(5, minor, 0))
        };
        if self.lockdown.contains("[confidentiality]") {
            return Some(
                "the kernel's lockdown forbids reading its memory; boot with lockdown=integrity"
                    .into(),
            );
        }
        // Some older kernels have the features, and the same accounting, so the limit comes first.
        let limit = self
            .locked_memory
            .filter(|bytes| *bytes < AMPLE_LOCKED_MEMORY);
        match limit {
            Some(bytes) if is_before(11) => Some(format!(
                "before Linux 5.11 it needs more than {} KiB of locked memory; add the capability SYS_RESOURCE, as the \
                 chart's agent.sysResource=true does",
                bytes / 1024
            )),
            _ => is_before(10).then(|| "it needs Linux 5.10 or later".into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_obstacle_is_named_only_where_it_applies() {
        let (open, shut) = (
            "none [integrity] confidentiality",
            "none integrity [confidentiality]",
        );
        for ((major, minor), lockdown, locked_memory, expected) in [
            ((6, 1), shut, None, Some("boot with lockdown=integrity")),
            (
                (5, 10),
                open,
                Some(65536),
                Some("more than 64 KiB of locked memory; add the capability SYS_RESOURCE"),
            ),
            ((5, 10), open, None, None),
            ((5, 11), open, Some(65536), None),
            ((5, 4), "", None, Some("needs Linux 5.10")),
        ] {
            let machine = Machine {
                kernel: Some(KernelVersion::new(major, minor, 200)),
                lockdown: lockdown.into(),
                locked_memory,
            };
            match (machine.obstacle(), expected) {
                (Some(said), Some(expected)) => assert!(said.contains(expected), "{said}"),
                (said, expected) => assert_eq!(said.as_deref(), expected),
            }
        }
    }
}

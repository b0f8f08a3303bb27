//! Loads what the kernel allows, and keeps the reason for what it does not.

use std::thread::JoinHandle;

use aya::Btf;
use portwatch_model::Ebpf;

use super::obstacles::explained;
use super::tracer::{Hook, Tracer};
use super::{Inspector, Unavailable, check_privilege, kernel_types};

/// Whether eBPF is to be used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EbpfMode {
    Auto,
    /// It is an error if the kernel refuses.
    On,
    Off,
}

type Halves = (
    JoinHandle<Result<aya::Ebpf, Unavailable>>,
    JoinHandle<Result<Btf, Unavailable>>,
);

/// The eBPF programs that have loaded.
pub(crate) struct Programs {
    pub(crate) tracer: Option<Tracer>,
    /// The tracer's state.
    pub(crate) state: Ebpf,
    /// None if eBPF is switched off, or still loading.
    inspector: Option<Result<Inspector, Unavailable>>,
    loading: Option<Halves>,
}

impl Programs {
    pub(crate) fn none() -> Programs {
        Programs {
            tracer: None,
            state: Ebpf::Disabled,
            inspector: None,
            loading: None,
        }
    }

    /// Each parse of the kernel's BTF takes 15 MB, and opening an object makes one. So no two are in memory at once.
    pub(crate) fn for_watching(hook: Option<Hook>) -> Programs {
        let mut programs = Programs::none();
        let prepare = || {
            check_privilege()?;
            let objects = (Inspector::open(), Tracer::open());
            Ok((objects, kernel_types()?))
        };
        match prepare() {
            Ok(((inspector, tracer), types)) => {
                let inspector = inspector.and_then(|object| Inspector::load(object, &types));
                programs.inspector = Some(inspector.map_err(explained));
                match tracer
                    .and_then(|object| Tracer::load(object, &types, hook))
                    .map_err(explained)
                {
                    Ok((tracer, state)) => {
                        (programs.tracer, programs.state) = (Some(tracer), state)
                    }
                    Err(Unavailable(why)) => programs.state = Ebpf::Unavailable(why),
                }
            }
            Err(Unavailable(why)) => programs.state = Ebpf::Unavailable(why),
        }
        crate::release_memory();
        programs
    }

    /// The two parses of the kernel's BTF are most of a scan, so they run beside each other and the dumps.
    pub(crate) fn for_one_scan() -> Programs {
        let start = || -> Result<Halves, Unavailable> {
            check_privilege()?;
            Ok((
                std::thread::Builder::new().spawn(Inspector::open)?,
                std::thread::Builder::new().spawn(kernel_types)?,
            ))
        };
        match start() {
            Ok(halves) => Programs {
                loading: Some(halves),
                ..Programs::none()
            },
            Err(why) => Programs {
                inspector: Some(Err(why)),
                ..Programs::none()
            },
        }
    }

    pub(crate) fn inspector(&mut self) -> Option<Result<&mut Inspector, &str>> {
        if let Some((object, types)) = self.loading.take() {
            let died = |_| Unavailable("its loader died".into());
            let load = || {
                let types = types.join().map_err(died)??;
                let object = object.join().map_err(died)?;
                let inspector = object.and_then(|object| Inspector::load(object, &types));
                // Freeing 150,000 types takes longer than the rest of the scan.
                let _ = std::thread::Builder::new().spawn(|| drop(types));
                inspector.map_err(explained)
            };
            self.inspector = Some(load());
        }
        self.inspector
            .as_mut()
            .map(|result| result.as_mut().map_err(|why| why.0.as_str()))
    }
}

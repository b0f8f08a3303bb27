//! Runs the iterators that find a socket's holders and options.

use std::io::{ErrorKind, Read};

use aya::maps::{HashMap, MapData, RingBuf};
use aya::programs::Iter;
use aya::{Btf, Ebpf};
use portwatch_model::NetnsId;

use super::record::{self, FoundSocket};
use super::{Unavailable, map, program};

/// The sizes of the maps `wanted` and `spared`.
const MAX_WANTED: usize = 16384;
const MAX_SPARED: usize = 4096;

/// The loaded iterators.
pub(crate) struct Inspector {
    object: Ebpf,
    wanted: HashMap<MapData, u64, u8>,
    spared: HashMap<MapData, u32, u8>,
    findings: RingBuf<MapData>,
    /// The TCP iterator came in Linux 5.9.
    has_leftovers: bool,
}

impl Inspector {
    /// The slow half of loading, which needs nothing from the caller and can overlap with other work.
    pub(crate) fn open() -> Result<Ebpf, Unavailable> {
        super::open(aya::include_bytes_aligned!("../../bpf/sockets.bpf.o"))
    }

    pub(crate) fn load(mut object: Ebpf, types: &Btf) -> Result<Inspector, Unavailable> {
        program::<Iter>(&mut object, "holders")?.load("task", types)?;
        let has_leftovers = program::<Iter>(&mut object, "leftovers")?
            .load("tcp", types)
            .is_ok();
        Ok(Inspector {
            wanted: map(&mut object, "wanted")?,
            spared: map(&mut object, "spared")?,
            findings: map(&mut object, "findings")?,
            object,
            has_leftovers,
        })
    }

    /// Streams every descriptor that leads to one of these inodes, but for those of processes in the `spared` namespaces.
    pub(crate) fn holders(
        &mut self,
        inodes: &[u64],
        spared: &[NetnsId],
        each: &mut dyn FnMut(FoundSocket),
    ) -> Result<(), Unavailable> {
        let spared = &spared[..spared.len().min(MAX_SPARED)];
        let result = spared
            .iter()
            .try_for_each(|netns| self.spared.insert(netns.0, 1, 0))
            .map_err(Unavailable::from)
            .and_then(|()| self.search("holders", inodes, each));
        for netns in spared {
            let _ = self.spared.remove(&netns.0);
        }
        result
    }

    /// The options of TCP sockets with these cookies, in the calling thread's network namespace.
    pub(crate) fn leftovers(&mut self, cookies: &[u64]) -> Result<Vec<FoundSocket>, Unavailable> {
        let mut all = Vec::new();
        if self.has_leftovers {
            self.search("leftovers", cookies, &mut |found| all.push(found))?;
        }
        Ok(all)
    }

    fn search(
        &mut self,
        name: &str,
        keys: &[u64],
        each: &mut dyn FnMut(FoundSocket),
    ) -> Result<(), Unavailable> {
        for keys in keys.chunks(MAX_WANTED) {
            let result = self.pass(name, keys, each);
            for key in keys {
                let _ = self.wanted.remove(key);
            }
            result?;
        }
        Ok(())
    }

    fn pass(
        &mut self,
        name: &str,
        keys: &[u64],
        each: &mut dyn FnMut(FoundSocket),
    ) -> Result<(), Unavailable> {
        for key in keys {
            self.wanted.insert(key, 1, 0)?;
        }
        let iterator = program::<Iter>(&mut self.object, name)?;
        let link = iterator.attach()?;
        let mut pass = iterator.take_link(link)?.into_file()?;
        loop {
            let result = pass.read(&mut [0]);
            while let Some(bytes) = self.findings.next() {
                record::found(&bytes).into_iter().for_each(&mut *each);
            }
            match result {
                // The program pauses so that the ring can be emptied, and so as not to hog a processor.
                Err(error)
                    if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
                result => return result.map(drop).map_err(Unavailable::from),
            }
        }
    }
}

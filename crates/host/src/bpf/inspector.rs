//! Runs the iterators that find a socket's holders and options.

use std::io::{ErrorKind, Read};

use aya::maps::{HashMap, MapData, RingBuf};
use aya::programs::Iter;
use aya::{Btf, Ebpf};

use super::record::{self, Found};
use super::{Unavailable, map, program};

/// The size of the map `wanted`.
const MAX_WANTED: usize = 16384;

/// The loaded iterators.
pub(crate) struct Inspector {
    object: Ebpf,
    wanted: HashMap<MapData, u64, u8>,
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
            findings: map(&mut object, "findings")?,
            object,
            has_leftovers,
        })
    }

    /// Streams every descriptor on the node that leads to one of these inodes.
    pub(crate) fn holders(
        &mut self,
        inodes: &[u64],
        each: &mut dyn FnMut(Found),
    ) -> Result<(), Unavailable> {
        self.search("holders", inodes, each)
    }

    /// The options of TCP sockets with these cookies, in the calling thread's network namespace.
    pub(crate) fn leftovers(&mut self, cookies: &[u64]) -> Result<Vec<Found>, Unavailable> {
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
        each: &mut dyn FnMut(Found),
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
        each: &mut dyn FnMut(Found),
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

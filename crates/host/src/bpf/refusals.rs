//! Runs the program that counts the calls which find no socket. It is in the tracer's object.

use aya::Btf;
use aya::maps::{HashMap, MapData};
use aya::programs::BtfTracePoint;
use aya_obj::btf::BtfKind;
use portwatch_model::RefusedCalls;

use super::record::{RefusedKey, RefusedValue, refused_calls};
use super::{Unavailable, map, program};

/// The size of the map. A flood adds entries while it is read, so this ends a reading too.
pub(crate) const MAX_REFUSED: usize = 4096;

/// The attached counter.
pub(crate) struct RefusalCounter(HashMap<MapData, RefusedKey, RefusedValue>);

impl RefusalCounter {
    pub(super) fn attach(
        object: &mut aya::Ebpf,
        types: &Btf,
    ) -> Result<RefusalCounter, Unavailable> {
        let counter = RefusalCounter(map(object, "refused")?);
        if types
            .id_by_type_name_kind("skb_drop_reason", BtfKind::Enum)
            .is_err()
        {
            return Err(Unavailable(
                "the kernel does not say why it drops a packet, as Linux does from 5.17".into(),
            ));
        }
        let hook = program::<BtfTracePoint>(object, "after_drop")?;
        hook.load("kfree_skb", types)?;
        hook.attach()?;
        Ok(counter)
    }

    /// The calls since the last time.
    pub(crate) fn take(&mut self) -> Vec<RefusedCalls> {
        let keys: Vec<_> = self
            .0
            .keys()
            .map_while(Result::ok)
            .take(MAX_REFUSED)
            .collect();
        let take = |key| {
            let value = self.0.get(key, 0).ok()?;
            self.0.remove(key).ok()?;
            refused_calls(key, &value)
        };
        keys.iter().filter_map(take).collect()
    }
}

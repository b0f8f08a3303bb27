//! Kubernetes' timestamps.

use jiff::Timestamp;
use portwatch_model::Time;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// A time that is written with microseconds, which an Event demands and every other field accepts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[cfg_attr(test, schemars(with = "String", description = "", extend("format" = "date-time")))]
pub(crate) struct Stamp(pub(crate) Time);

impl Serialize for Stamp {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let time = i64::try_from(self.0.0)
            .ok()
            .and_then(|millis| Timestamp::from_millisecond(millis).ok());
        serializer.collect_str(&format_args!("{:.6}", time.unwrap_or(Timestamp::MAX)))
    }
}

impl<'de> Deserialize<'de> for Stamp {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Stamp, D::Error> {
        let time: Timestamp = String::deserialize(deserializer)?
            .parse()
            .map_err(de::Error::custom)?;
        Ok(Stamp(Time(time.as_millisecond().try_into().unwrap_or(0))))
    }
}

pub(crate) fn now() -> Time {
    std::time::SystemTime::now().into()
}

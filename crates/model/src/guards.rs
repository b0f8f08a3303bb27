//! When a pod can lose calls, and what its spec has against that.

/// When in a pod's life calls to it are refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum LossPhase {
    /// It is Ready, and has yet to listen.
    Start,
    /// It has just been deleted, and has closed its port.
    Stop,
}

impl LossPhase {
    pub const BOTH: [LossPhase; 2] = [LossPhase::Start, LossPhase::Stop];

    pub fn as_str(self) -> &'static str {
        match self {
            LossPhase::Start => "start",
            LossPhase::Stop => "stop",
        }
    }
}

/// What a pod's spec has against losing calls.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Guards {
    pub has_readiness_probe: bool,
    pub has_pre_stop: bool,
}

impl Guards {
    pub fn cover(self, phase: LossPhase) -> bool {
        match phase {
            LossPhase::Start => self.has_readiness_probe,
            LossPhase::Stop => self.has_pre_stop,
        }
    }
}

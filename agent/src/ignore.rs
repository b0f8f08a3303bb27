//! The flag that every command with findings has.

use portwatch_diagnose::Ignore;

/// The flag `--ignore`.
#[derive(Debug, clap::Args)]
pub(crate) struct Ignoring {
    /// Findings to silence, such as "PortShared,53/udp,PortConflict:9000-9100"
    #[arg(long, env = "PORTWATCH_IGNORE", value_name = "LIST")]
    ignore: Option<Ignore>,
}

impl Ignoring {
    pub(crate) fn list(&self) -> Ignore {
        self.ignore.clone().unwrap_or_default()
    }
}

//! `portwatch controller`

use crate::settings::Common;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    common: Common,
}

pub(crate) async fn run(args: Args) -> anyhow::Result<()> {
    args.common.start_logging();
    anyhow::bail!("the controller is not built yet")
}

use std::io::{self, Write};
use std::process::ExitCode;

use tenure_journal::ids::WallTime;
use tenure_kubernetes::ApiServer;
use tenure_kubernetes::leases::{self, HostName};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The default is the pod's, or that of KUBECONFIG's context
    #[arg(long, global = true, value_name = "NS")]
    namespace: Option<String>,
    #[command(subcommand)]
    role: Mode,
}

#[derive(Debug, clap::Subcommand)]
enum Mode {
    /// Renew a Lease named for a host, every 2 s for 6 s
    Agent { host: HostName },
    /// Report each Lease that is seen, expires, renews again or changes its holder
    Watch,
}

pub(crate) fn run(Args { namespace, role }: Args) -> anyhow::Result<ExitCode> {
    let api_server = ApiServer::open(namespace.as_deref())?;
    let Err(error) = match role {
        Mode::Agent { host } => leases::keep(&api_server, &host),
        Mode::Watch => {
            leases::observe(&api_server, |name, change| writeln!(io::stdout(), "{}  {name}  {change}", WallTime::now()))
        }
    };
    if error.kind() == io::ErrorKind::BrokenPipe { Ok(ExitCode::SUCCESS) } else { Err(error.into()) }
}

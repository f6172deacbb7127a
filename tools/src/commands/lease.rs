use std::io::{self, Write};
use std::process::ExitCode;

use tenure_journal::ids::WallTime;
use tenure_kubernetes::Connection;
use tenure_kubernetes::leases::{self, Host};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The default is the pod's, or that of KUBECONFIG's context
    #[arg(long, global = true, value_name = "NS")]
    namespace: Option<String>,
    #[command(subcommand)]
    role: Role,
}

#[derive(Debug, clap::Subcommand)]
enum Role {
    /// Renew a Lease named for a host, every 2 s for 6 s
    Agent { host: Host },
    /// Report each Lease that is seen, expires, renews again or changes its holder
    Watch,
}

pub(crate) fn run(Args { namespace, role }: Args) -> anyhow::Result<ExitCode> {
    let connection = Connection::open(namespace.as_deref())?;
    let Err(error) = match role {
        Role::Agent { host } => leases::keep(&connection, &host),
        Role::Watch => {
            leases::observe(&connection, |name, change| writeln!(io::stdout(), "{}  {name}  {change}", WallTime::now()))
        }
    };
    if error.kind() == io::ErrorKind::BrokenPipe { Ok(ExitCode::SUCCESS) } else { Err(error.into()) }
}

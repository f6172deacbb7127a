//! Dialling other brokers.

use std::collections::BTreeSet;
use std::error::Error;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::{mpsc, watch};
use tokio::task::AbortHandle;
use tokio_stream::wrappers::ReceiverStream;
use tonic::transport::{Channel, Endpoint};

use super::wire::proto::control_client::ControlClient;
use super::wire::{self, proto};
use super::{Secret, server};
use crate::message::{Answer, Beat, Command, Connection, Network, Probe};
use crate::plane::Plane;

const PROBE_TIMEOUT: Duration = Duration::from_secs(1);
/// Beats that may wait for a slow stream. Past this they are dropped; their reports are repeated.
const MAX_WAITING_BEATS: usize = 256;

type Failure = Box<dyn Error + Send + Sync>;

pub struct GrpcNetwork {
    runtime: Handle,
    plane: Arc<Plane>,
    secret: Secret,
    stream: Mutex<Option<(mpsc::Sender<proto::Beat>, AbortHandle)>>,
    broadcast: watch::Sender<server::Broadcast>,
    probing: Arc<Mutex<BTreeSet<Probe>>>,
}

impl GrpcNetwork {
    /// Serves `listener`, and dials out, on `runtime`, which should have little else to do.
    pub fn start(
        runtime: Handle,
        listener: std::net::TcpListener,
        plane: Arc<Plane>,
        secret: Secret,
    ) -> io::Result<Self> {
        let _entered = runtime.enter();
        listener.set_nonblocking(true)?;
        let (broadcast, receiver) = watch::channel((None, 0));
        runtime.spawn(server::serve(
            tokio::net::TcpListener::from_std(listener)?,
            plane.clone(),
            secret.clone(),
            receiver,
        ));
        Ok(Self {
            runtime: runtime.clone(),
            plane,
            secret,
            stream: Mutex::default(),
            broadcast,
            probing: Arc::default(),
        })
    }
}

async fn dial(address: &str) -> Result<ControlClient<Channel>, Failure> {
    Ok(ControlClient::new(Endpoint::from_shared(format!("http://{address}"))?.connect().await?))
}

/// Asks a control address whether the process that registered it is still there.
pub async fn probe(probe: &Probe, secret: &Secret) -> Answer {
    let ask = async || -> Result<proto::Identity, Failure> {
        Ok(dial(&probe.address).await?.identify(secret.sign(proto::Empty {})).await?.into_inner())
    };
    let is_refusal = |error: &(dyn Error + 'static)| {
        error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::ConnectionRefused)
            || error.downcast_ref::<tonic::Status>().is_some_and(|status| status.code() == tonic::Code::Unauthenticated)
    };
    let answer = async {
        // A process that is dying may accept a connection and then reset it. A moment later it refuses.
        for pause_ms in [2, 5, 20, 100, 300] {
            match ask().await {
                Ok(identity) if identity.incarnation.parse() == Ok(probe.incarnation) => return Answer::Present,
                Ok(_) => return Answer::Gone,
                Err(error)
                    if std::iter::successors(Some(&*error as &(dyn Error + 'static)), |error| (*error).source())
                        .any(is_refusal) =>
                {
                    return Answer::Gone;
                }
                Err(_) => tokio::time::sleep(Duration::from_millis(pause_ms)).await,
            }
        }
        Answer::Silent
    };
    tokio::time::timeout(PROBE_TIMEOUT, answer).await.unwrap_or(Answer::Silent)
}

impl Network for GrpcNetwork {
    fn connect(&self, address: &str, connection: Connection) {
        let (plane, address) = (self.plane.clone(), address.to_owned());
        let (beats, outgoing) = mpsc::channel(MAX_WAITING_BEATS);
        let request = self.secret.sign(ReceiverStream::new(outgoing));
        let task = self.runtime.spawn(async move {
            let ended: Result<(), Failure> = async {
                let mut commands = dial(&address).await?.heartbeat(request).await?.into_inner();
                while let Some(command) = commands.message().await? {
                    plane.on_command(connection, command.into());
                }
                Ok(())
            }
            .await;
            match ended.as_ref().err().and_then(|error| error.downcast_ref::<tonic::Status>()) {
                Some(status) if status.code() == tonic::Code::Unauthenticated => {
                    tracing::warn!(address, "the controller has another secret: is it on the same volume?");
                }
                _ => tracing::debug!(address, ?ended, "the stream to the controller ended"),
            }
            plane.on_stream_lost(connection);
        });
        if let Some((_, earlier)) = self.stream.lock().replace((beats, task.abort_handle())) {
            earlier.abort();
        }
    }

    fn send(&self, beat: Beat) {
        if let Some((beats, _)) = &*self.stream.lock() {
            let _ = beats.try_send(wire::encode_beat(beat));
        }
    }

    fn push(&self, command: Command) {
        self.broadcast.send_modify(|(newest, _)| *newest = Some(command));
    }

    fn hang_up(&self) {
        self.broadcast.send_modify(|(_, hang_ups)| *hang_ups += 1);
    }

    fn probe(&self, question: Probe) {
        if !self.probing.lock().insert(question.clone()) {
            return;
        }
        let (plane, secret, probing) = (self.plane.clone(), self.secret.clone(), self.probing.clone());
        self.runtime.spawn(async move {
            let answer = probe(&question, &secret).await;
            probing.lock().remove(&question);
            plane.on_answer(&question, answer);
        });
    }
}

//! Who a client is, and what it may do.
//!
//! [`admit`] takes a connection through TLS and SASL to a [`Session`]. [`Shared::allows`] then answers from memory.
//! All that either needs comes from files, so neither waits for the operator, the catalog or a controller.
//! A session ends with its user, its password, its certificate or its token.

mod admin;
mod authorizer;
mod config;
mod listener;
mod login;
mod oauth;
mod password;
mod reload;
mod renewal;
mod session;
mod tls;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use tenure_catalog::users::acl::ResourceKind;
use tenure_catalog::users::files;
use tenure_journal::ids::BrokerName;

pub(crate) use authorizer::Resource;
pub(crate) use config::{Config, ConfigError, ListenerConfig};
pub(crate) use listener::Listener;
pub(crate) use login::{Admitted, admit};
pub(crate) use session::{Ending, Session};
pub(crate) use tenure_catalog::users::acl::Operation;

use crate::api::Api;
use crate::node::Node;
use authorizer::Authorizer;
use password::Passwords;
use reload::Reloaded;

/// The only type of principal.
const USER: &str = "User:";
/// How often files are read for changes. NFS sends no notifications.
const POLL: Duration = Duration::from_millis(500);

pub(crate) fn apis() -> Vec<Api> {
    admin::apis().into_iter().chain(renewal::apis()).collect()
}

pub(crate) struct Shared {
    listeners: Vec<Arc<Listener>>,
    enforces_acls: bool,
    super_users: BTreeSet<String>,
    login_timeout: Duration,
    acls: Reloaded<Authorizer>,
    passwords: Reloaded<Passwords>,
    logins_refused: Counter,
    unusable_sources: Gauge,
}

impl Shared {
    /// Reads the certificates that the listeners name. `listen` is the address of the default listener.
    pub(crate) fn new(
        config: &Config,
        listeners: &[ListenerConfig],
        broker: &BrokerName,
        listen: &str,
    ) -> Result<Self, ConfigError> {
        let listeners = Listener::all(listeners, broker, listen)?;
        Ok(Self {
            enforces_acls: config.acls.unwrap_or(listeners.iter().any(|listener| listener.authenticates())),
            listeners,
            super_users: config.super_users()?,
            login_timeout: config.login_timeout,
            acls: Reloaded::new(files::ACLS),
            passwords: Reloaded::new(files::CREDENTIALS),
            logins_refused: Counter::default(),
            unusable_sources: Gauge::default(),
        })
    }

    pub(crate) fn register(&self, registry: &mut Registry) {
        registry.register("logins_refused", "Connections refused during TLS or SASL", self.logins_refused.clone());
        let help = "Files of users, certificates and key sets that could not be read the last time";
        registry.register("security_sources_unusable", help, self.unusable_sources.clone());
    }

    /// The default listener comes first.
    pub(crate) fn listeners(&self) -> &[Arc<Listener>] {
        &self.listeners
    }

    pub(crate) fn allows(&self, session: &Session, operation: Operation, resource: Resource<'_>) -> bool {
        let allowed = self.decide(session, |acls| acls.allows(session, operation, resource));
        if !allowed {
            tracing::debug!(principal = ?session.principal(), address = %session.address, ?operation, ?resource, "denied");
        }
        allowed
    }

    /// Whether there could be a topic on which the operation is allowed.
    pub(crate) fn allows_any_topic(&self, session: &Session, operation: Operation) -> bool {
        self.decide(session, |acls| acls.allows_any(session, operation, ResourceKind::Topic))
    }

    /// One bit for each allowed operation, at its code.
    pub(crate) fn authorized_operations(&self, session: &Session, resource: Resource<'_>) -> i32 {
        let allowed = |operation: &&Operation| self.decide(session, |acls| acls.allows(session, **operation, resource));
        resource.operations().iter().filter(allowed).map(|operation| 1 << *operation as i32).sum()
    }

    fn decide(&self, session: &Session, by_acls: impl FnOnce(&Authorizer) -> bool) -> bool {
        if !self.enforces_acls {
            return true;
        }
        // The very ACLs that decide say who exists, so a deleted user is never judged without its denials.
        let acls = self.acls.get();
        acls.iter().for_each(|acls| session.check_identity(acls));
        session.ending().is_none()
            && (self.super_users.contains(session.principal()) || acls.is_some_and(|acls| by_acls(&acls)))
    }

    /// Ends the session if the two files no longer bear it out.
    fn review(&self, session: &Session) -> Result<(), Ending> {
        self.acls.get().iter().for_each(|acls| session.check_identity(acls));
        self.passwords.get().iter().for_each(|passwords| session.check_password(passwords));
        session.ending().map_or(Ok(()), Err)
    }

    /// Follows the two files until the session ends.
    pub(crate) async fn until_ended(&self, session: &Session) {
        if session.is_anonymous() {
            return std::future::pending().await;
        }
        let (mut acls, mut passwords) = (self.acls.subscribe(), self.passwords.subscribe());
        while self.review(session).is_ok() {
            tokio::select! {
                _ = acls.changed() => {}
                _ = passwords.changed() => {}
                _ = session.ended() => {}
            }
        }
    }

    /// How long an idle connection stays open once its session has expired. The Java client re-authenticates only when
    /// it next has something to send.
    pub(crate) fn time_to_renew(&self, session: &Session) -> Duration {
        if session.is_renewable() { self.login_timeout } else { Duration::ZERO }
    }
}

/// Reads whichever of `credentials.json` and `acls.json` this broker has a use for.
pub(crate) async fn load(node: &Arc<Node>) {
    let security = &node.security;
    // They are written in the other order, so whoever has a password here is also in the ACLs that come next.
    if security.listeners.iter().any(|listener| listener.takes_passwords()) {
        refresh_passwords(node).await;
    }
    if security.enforces_acls || security.listeners.iter().any(|listener| listener.authenticates()) {
        refresh_acls(node).await;
    }
}

async fn refresh_acls(node: &Arc<Node>) {
    node.security.acls.refresh_from_volume(node, Authorizer::parse).await;
}

async fn refresh_passwords(node: &Arc<Node>) {
    node.security.passwords.refresh_from_volume(node, Passwords::parse).await;
}

/// Keeps the two files, certificates and signing keys fresh. Each has its own loop, so that one which hangs holds up
/// no other.
pub(crate) async fn run(node: Arc<Node>) {
    let security = &node.security;
    let files = async {
        while security.enforces_acls || !security.listeners.iter().all(|listener| listener.is_plain()) {
            tokio::time::sleep(POLL).await;
            load(&node).await;
            let files = [security.acls.is_failing(), security.passwords.is_failing()];
            let sources = security.listeners.iter().flat_map(|listener| listener.failing()).chain(files);
            security.unusable_sources.set(sources.map(i64::from).sum());
        }
    };
    let listeners = futures::future::join_all(security.listeners.iter().map(|listener| listener.keep_fresh()));
    node.stopping.run_until_cancelled(futures::future::join(files, listeners)).await;
}

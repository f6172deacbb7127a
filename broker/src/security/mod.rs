//! Who a client is, and what it may do.
//!
//! [`admit`] takes a connection through TLS and SASL to a [`Session`]. [`Shared::allows`] then answers from memory.
//! All that either needs comes from files, so neither waits for the operator, the catalog or a controller.

mod admin;
mod authorizer;
mod config;
mod listener;
mod login;
mod oauth;
mod password;
mod reload;
mod tls;

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use tenure_controller::users::acl::ResourceKind;
use tenure_controller::users::files;
use tenure_journal::ids::BrokerName;

pub(crate) use admin::apis;
pub(crate) use authorizer::Resource;
pub(crate) use config::{Config, ConfigError, ListenerConfig};
pub(crate) use listener::Listener;
pub(crate) use login::{Admitted, admit};
pub(crate) use tenure_controller::users::acl::Operation;

use crate::node::Node;
use authorizer::Authorizer;
use password::Passwords;
use reload::Reloaded;

/// The only type of principal.
const USER: &str = "User:";
/// How often files are read for changes. NFS sends no notifications.
const POLL: Duration = Duration::from_millis(500);

/// Who is at the other end of a connection.
#[derive(Clone, Debug)]
pub(crate) struct Session {
    principal: String,
    address: IpAddr,
    listener: Arc<str>,
}

impl Session {
    fn new(user: &str, address: IpAddr, listener: &str) -> Self {
        Self { principal: format!("{USER}{user}"), address, listener: listener.into() }
    }

    pub(crate) fn principal(&self) -> &str {
        &self.principal
    }

    pub(crate) fn listener(&self) -> &str {
        &self.listener
    }

    fn user(&self) -> &str {
        &self.principal[USER.len()..]
    }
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
            tracing::debug!(principal = ?session.principal, address = %session.address, ?operation, ?resource, "denied");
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
        !self.enforces_acls
            || self.super_users.contains(&session.principal)
            || self.acls.get().is_some_and(|acls| by_acls(&acls))
    }
}

/// Reads whichever of `credentials.json` and `acls.json` this broker has a use for.
pub(crate) async fn load(node: &Arc<Node>) {
    let security = &node.security;
    // ACLs come first, as the operator writes them.
    if security.enforces_acls {
        refresh_acls(node).await;
    }
    if security.listeners.iter().any(|listener| listener.takes_passwords()) {
        refresh_passwords(node).await;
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

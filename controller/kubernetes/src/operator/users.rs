//! KafkaUsers: their Secrets, `credentials.json`, `acls.json` and their status.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::Secret;
use kube::api::{DynamicObject, ObjectMeta};
use kube::runtime::watcher;
use kube::{Api, Resource};
use tenure_controller::catalog::KafkaUser;
use tenure_controller::catalog::resource::is_object_name;
use tenure_controller::users::{PASSWORD_KEY, Reconciler, Secrets, UserSpec, UserStatus};
use tenure_journal::Layout;
use tenure_journal::volume::Volume;

use crate::catalog;
use crate::connection::{Connection, answered, describe};
use crate::resources::{self, Kind, OPERATOR_MANAGER};
use crate::watch::{self, Mirror};

const POLL: Duration = Duration::from_millis(100);
/// How soon it looks again when nothing has changed, which also restores a file that was edited or deleted.
const RETRY: Duration = Duration::from_secs(5);
const PATIENCE: Duration = Duration::from_secs(5);
const WRITES_AT_ONCE: usize = 8;

/// It blocks on the volume, so it has a thread of its own.
pub(super) fn run(connection: &Connection, volume: &dyn Volume, layout: &Layout) {
    let api = Api::<Secret>::namespaced(connection.client.clone(), &connection.namespace);
    let mut users = Kind::User.mirror(&connection.client, &connection.namespace);
    // Helm keeps whole releases in Secrets, which are large and hold no user's password.
    let mut secrets = watch::mirror(api.clone(), watcher::Config::default().fields("type!=helm.sh/release.v1"));
    let mut reconciler = Reconciler::default();
    let mut due = Instant::now();
    loop {
        thread::sleep(POLL);
        if Instant::now() < due && !users.has_changed().unwrap_or(false) && !secrets.has_changed().unwrap_or(false) {
            continue;
        }
        let known = secrets.borrow_and_update().clone().filter(|mirror| mirror.is_live);
        // Only a complete list may reach the files, since whoever it lacks is locked out.
        let users = users.borrow_and_update().clone().filter(|mirror| mirror.is_live);
        if let Some(users) = users {
            let pass = Pass { connection, api: &api, users: &users, known };
            if let Err(problem) = pass.reconcile(&mut reconciler, volume, layout) {
                tracing::warn!("cannot reconcile KafkaUsers: {problem}");
            }
        }
        due = Instant::now() + RETRY;
    }
}

struct Pass<'a> {
    connection: &'a Connection,
    api: &'a Api<Secret>,
    users: &'a Mirror<DynamicObject>,
    known: Option<Arc<Mirror<Secret>>>,
}

impl Pass<'_> {
    fn reconcile(&self, reconciler: &mut Reconciler, volume: &dyn Volume, layout: &Layout) -> Result<(), String> {
        let listed: Vec<_> = self.users.objects.values().map(|object| catalog::user_object(object)).collect();
        let outcomes = reconciler.reconcile(volume, layout, &listed, self).map_err(|error| error.to_string())?;

        let api = Kind::User.api(&self.connection.client, &self.connection.namespace);
        let writes = self.users.objects.values().zip(outcomes).map(|(object, outcome)| {
            // The spec may be the very thing that cannot be read.
            let found = resources::parse::<serde_json::Value, UserStatus>(object).unwrap_or_default();
            let mut user = KafkaUser { metadata: found.metadata, status: found.status, spec: UserSpec::default() };
            user.conclude(outcome);
            resources::write_status(&api, object, user.status)
        });
        let written: Vec<_> =
            self.connection.runtime.block_on(stream::iter(writes).buffer_unordered(WRITES_AT_ONCE).collect());
        written.into_iter().collect()
    }

    fn call<T>(&self, request: impl Future<Output = kube::Result<T>>) -> Result<T, String> {
        self.connection.wait(PATIENCE, request)?.map_err(|error| describe(&error))
    }
}

impl Secrets for Pass<'_> {
    fn read(&self, name: &str, key: &str) -> Result<Option<Vec<u8>>, String> {
        let secret = match self.known.as_ref().and_then(|known| known.objects.get(name)) {
            Some(secret) => Some(Secret::clone(secret)),
            None if !is_object_name(name) => return Err(format!("{name:?} is not a valid name for a Secret")),
            // It may have been created a moment ago.
            None => self.call(self.api.get_opt(name)).map_err(|why| format!("cannot read the Secret {name}: {why}"))?,
        };
        Ok(secret.and_then(|secret| secret.data?.remove(key)).map(|bytes| bytes.0))
    }

    fn create(&self, resource: &str, password: &str) -> Result<(), String> {
        let owner = self.users.objects.get(resource).ok_or("the KafkaUser has gone")?;
        let spec = resources::parse::<UserSpec, UserStatus>(owner)?.spec;
        let template = spec.secret_metadata().cloned().unwrap_or_default();
        let user = serde_json::json!(spec.user(resource));
        let jaas = format!(
            "org.apache.kafka.common.security.scram.ScramLoginModule required username={user} password=\"{password}\";"
        );
        let secret = Secret {
            metadata: ObjectMeta {
                name: Some(resource.to_owned()),
                labels: template.labels,
                annotations: template.annotations,
                owner_references: owner.owner_ref(&Kind::User.resource()).map(|owner| vec![owner]),
                ..ObjectMeta::default()
            },
            string_data: Some([(PASSWORD_KEY.into(), password.into()), ("sasl.jaas.config".into(), jaas)].into()),
            ..Secret::default()
        };
        let create = async {
            match self.api.create(&resources::written_by(OPERATOR_MANAGER), &secret).await {
                Err(error) if !answered(&error, 409) => Err(error),
                _ => Ok(()),
            }
        };
        self.call(create).map_err(|why| format!("cannot create the Secret {resource}: {why}"))
    }

    /// Kubernetes deletes the Secret with its owner.
    fn release(&self, _: &str) -> Result<(), String> {
        Ok(())
    }
}

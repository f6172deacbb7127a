//! From KafkaUsers and their passwords to `credentials.json` and `acls.json`.

use std::collections::{BTreeMap, BTreeSet};

use ring::digest;
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tenure_journal::ids::WallTime;
use tenure_journal::volume::{Access, Volume};
use tenure_journal::{During, Layout, LogError};

use super::files::{self, Acls, Credential, Credentials, Grants};
use super::scram::{self, Base64, Verifier};
use super::secrets::{PASSWORD_KEY, Secrets};
use super::spec::{AuthenticationKind, UserSpec};

/// One KafkaUser, as written.
#[derive(Clone, Debug, PartialEq)]
pub struct UserObject {
    pub name: String,
    pub created: WallTime,
    /// The error says why the spec could not be read.
    pub spec: Result<UserSpec, String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, serde::Deserialize, JsonSchema)]
pub struct UserStatus {
    /// The name that follows "User:" in the principal.
    #[serde(skip_serializing_if = "Option::is_none")]
    username: Option<String>,
    /// The Secret that holds the password.
    #[serde(skip_serializing_if = "Option::is_none")]
    secret: Option<String>,
    /// Parts of the spec that have no effect.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    notes: Vec<String>,
}

/// The one writer of both files. What it remembers only saves time: a new one writes the same bytes.
#[derive(Default)]
pub struct Reconciler {
    /// By resource, a hash of the last password seen and its keys, since deriving those is slow on purpose.
    derived: BTreeMap<String, (Vec<u8>, Verifier)>,
}

type Outcome = Result<UserStatus, String>;

impl Reconciler {
    /// Brings both files into line with `users`, which must be **every** KafkaUser, and returns an outcome for each.
    /// A file that is already right is left alone.
    pub fn reconcile(
        &mut self,
        volume: &dyn Volume,
        layout: &Layout,
        users: &[UserObject],
        secrets: &dyn Secrets,
    ) -> Result<Vec<Outcome>, LogError> {
        let folder = layout.cluster();
        let present = volume.names(&folder)?;
        let read = |name: &str| {
            present.iter().any(|listed| listed == name).then(|| volume.read(&folder.join(name))).transpose()
        };
        let (old_credentials, old_acls) = (read(files::CREDENTIALS)?, read(files::ACLS)?);
        let mut credentials: Credentials = salvage(files::CREDENTIALS, old_credentials.as_deref());
        let mut acls: Acls = salvage(files::ACLS, old_acls.as_deref());

        let listed: BTreeSet<&str> = users.iter().map(|user| user.name.as_str()).collect();
        self.derived.retain(|resource, _| listed.contains(resource.as_str()));
        for gone in credentials.users.iter().filter(|credential| !listed.contains(credential.resource.as_str())) {
            if let Err(error) = secrets.release(&gone.resource) {
                tracing::warn!(user = gone.resource, error, "cannot remove a deleted user's generated password");
            }
        }

        let outcomes = self.update(&mut credentials, &mut acls, users, secrets);
        // ACLs go first, so that a new user is bound by its denials from its first login.
        for (name, access, old, new) in [
            (files::ACLS, Access::CreateNew, old_acls, files::encode(&acls)),
            (files::CREDENTIALS, Access::CreatePrivate, old_credentials, files::encode(&credentials)),
        ] {
            if old.as_ref() != Some(&new) {
                volume.create_folder(&folder).during("create", &folder)?;
                volume.replace(&folder.join(name), access, &new)?;
                tracing::info!(file = name, users = users.len(), "replaced");
            }
        }
        Ok(outcomes)
    }

    /// Where a resource's login or its ACLs are at fault, that half stays as it last was, so a typo locks nobody out
    /// and lifts no denial.
    fn update(
        &mut self,
        credentials: &mut Credentials,
        acls: &mut Acls,
        users: &[UserObject],
        secrets: &dyn Secrets,
    ) -> Vec<Outcome> {
        let mut old_logins: BTreeMap<_, _> = credentials.users.drain(..).map(|c| (c.resource.clone(), c)).collect();
        let mut old_grants: BTreeMap<_, _> = acls.users.drain(..).map(|g| (g.resource.clone(), g)).collect();
        let mut oldest_first: Vec<_> = users.iter().enumerate().collect();
        oldest_first.sort_by_key(|(_, user)| (user.created, &user.name));

        let mut owners = BTreeMap::new();
        let mut outcomes = BTreeMap::new();
        for (index, UserObject { name: resource, spec, .. }) in oldest_first {
            let (old_login, old_grant) = (old_logins.remove(resource), old_grants.remove(resource));
            let spec = spec.as_ref().map_err(String::clone);
            let user = match (&spec, &old_login) {
                (Ok(spec), _) => Some(spec.user(resource)),
                (Err(_), old) => old.as_ref().map(|old| old.user.clone()),
            };
            if let Some(user) = &user {
                let owner = *owners.entry(user.clone()).or_insert(resource);
                if owner != resource {
                    outcomes.insert(index, Err(format!("the older KafkaUser {owner} already is the user {user:?}")));
                    continue;
                }
            }
            let user = user.unwrap_or_default();

            let old_keys = old_login.as_ref().map(|old| &old.scram_sha512);
            let login = spec.clone().and_then(|spec| self.login(resource, spec, old_keys, secrets));
            credentials.users.extend(match &login {
                Ok((keys, _)) => keys.clone().map(|scram_sha512| Credential {
                    resource: resource.clone(),
                    user: user.clone(),
                    scram_sha512,
                }),
                Err(_) => old_login.filter(|old| old.user == user),
            });
            let rules = spec.clone().and_then(UserSpec::acls);
            acls.users.extend(match &rules {
                Ok(rules) if rules.is_empty() => None,
                Ok(rules) => Some(Grants { resource: resource.clone(), user: user.clone(), acls: rules.clone() }),
                Err(_) => old_grant,
            });

            let notes = spec.map(notes).unwrap_or_default();
            outcomes
                .insert(index, rules.and(login).map(|(_, secret)| UserStatus { username: Some(user), secret, notes }));
        }
        credentials.users.sort_by(|a, b| a.resource.cmp(&b.resource));
        acls.users.sort_by(|a, b| a.resource.cmp(&b.resource));
        outcomes.into_values().collect()
    }

    /// The user's keys, if it has a password, and the Secret that the password is in.
    fn login(
        &mut self,
        resource: &str,
        spec: &UserSpec,
        old: Option<&Verifier>,
        secrets: &dyn Secrets,
    ) -> Result<(Option<Verifier>, Option<String>), String> {
        spec.check_authentication()?;
        let Some(login) = spec.authentication.as_ref().filter(|login| login.kind == AuthenticationKind::ScramSha512)
        else {
            return Ok((None, None));
        };
        if login.scram.is_some() {
            return Ok((login.scram.clone(), None));
        }
        let own = login.password.as_ref().map(|password| &password.value_from.secret_key_ref);
        let (secret, key) = own.map_or((resource, PASSWORD_KEY), |own| (&own.name, &own.key));
        let mut password = secrets.read(secret, key)?;
        if password.is_none() && own.is_none() {
            secrets.create(resource, &String::from_utf8_lossy(&scram::letters(&Base64::random().0)))?;
            password = secrets.read(secret, key)?;
        }
        let password = password
            .filter(|password| !password.is_empty())
            .ok_or_else(|| format!("there is no password under the key {key:?} of the Secret {secret:?}"))?;
        Ok((Some(self.keys(resource, &password, old)), Some(secret.to_owned())))
    }

    /// Keeps the old salt for as long as the password is the same.
    fn keys(&mut self, resource: &str, password: &[u8], old: Option<&Verifier>) -> Verifier {
        let hash = digest::digest(&digest::SHA256, password).as_ref().to_vec();
        let keys = match (self.derived.get(resource), old) {
            (Some((known, keys)), Some(old)) if *known == hash && keys == old => old.clone(),
            (_, Some(old)) if old.accepts_password(password) => old.clone(),
            _ => Verifier::of_password(password),
        };
        self.derived.insert(resource.to_owned(), (hash, keys.clone()));
        keys
    }
}

/// The resources say all that a file should hold, so one that cannot be read is simply made again.
fn salvage<T: DeserializeOwned + Default>(name: &str, bytes: Option<&[u8]>) -> T {
    let decoded = bytes.map(files::decode).transpose();
    decoded.inspect_err(|error| tracing::warn!(file = name, error, "rebuilding")).ok().flatten().unwrap_or_default()
}

fn notes(spec: &UserSpec) -> Vec<String> {
    let login = spec.authentication.as_ref();
    [
        (spec.quotas.is_some(), "spec.quotas is not enforced"),
        (
            spec.authentication_kind() == Some(AuthenticationKind::Tls),
            "Tenure issues no client certificates: get one with this subject from the listener's client CA",
        ),
        (
            login.is_some_and(|login| login.scram.is_some() && login.password.is_some()),
            "spec.authentication.scram is in force, and spec.authentication.password is not",
        ),
    ]
    .into_iter()
    .filter(|(applies, _)| *applies)
    .map(|(_, note)| note.to_owned())
    .collect()
}

#[cfg(test)]
mod tests;

//! Where passwords are kept: Secrets on Kubernetes, and owner-readable files on the embedded platform.

use std::path::PathBuf;
use std::sync::Arc;

use tenure_journal::volume::{Access, Volume};
use tenure_journal::{During, Layout, LogError};

use super::status::UserObject;

/// The key under which a generated Secret, named after its KafkaUser, holds the password.
pub const PASSWORD_KEY: &str = "password";

/// Calls block for a bounded time. Errors are sentences for a KafkaUser's status.
pub trait Secrets {
    /// `None` if there is no such Secret or key.
    fn read(&self, secret: &str, key: &str) -> Result<Option<Vec<u8>>, String>;

    /// Stores a generated password for the KafkaUser `resource`, unless its Secret exists.
    fn create(&self, resource: &str, password: &str) -> Result<(), String>;

    /// Whether the Secret named after this KafkaUser was generated for an earlier one of the same name.
    fn is_inherited(&self, user: &UserObject) -> bool;

    /// Removes the Secret that was generated for a deleted KafkaUser, so that no namesake inherits its password.
    fn release(&self, resource: &str) -> Result<(), String>;
}

/// `__cluster/secrets/<name>/<key>`, laid out like a Secret that is mounted in a pod.
#[derive(Clone, Debug)]
pub(crate) struct FileSecrets {
    volume: Arc<dyn Volume>,
    folder: PathBuf,
}

impl FileSecrets {
    /// Marks a Secret that Tenure made, and so may delete.
    const GENERATED: &str = ".generated";

    pub(crate) fn new(volume: Arc<dyn Volume>, layout: &Layout) -> Self {
        Self { volume, folder: layout.cluster().join("secrets") }
    }

    /// Sets one key of a Secret.
    pub(crate) fn store(&self, secret: &str, key: &str, value: &[u8]) -> Result<(), String> {
        let folder = self.folder.join(plain(secret)?);
        let path = folder.join(plain(key)?);
        let store = || {
            self.volume.create_folder(&folder).during("create", &folder)?;
            self.volume.discard(&folder.join(Self::GENERATED))?;
            self.volume.replace(&path, Access::CreatePrivate, value)
        };
        store().map_err(|error| error.to_string())
    }

    /// Removes a Secret, and says whether there was one.
    pub(crate) fn remove(&self, secret: &str) -> Result<bool, String> {
        let folder = self.folder.join(plain(secret)?);
        let remove = || {
            let mut keys = self.volume.names(&folder)?;
            // The mark goes last, or a crash could leave a generated password that passes for the user's own.
            keys.sort_by_key(|key| key == Self::GENERATED);
            keys.iter().try_for_each(|key| self.volume.discard(&folder.join(key)))?;
            // NFS keeps a deleted file that is open under another name, and an empty folder does no harm.
            let _ = self.volume.remove_folder(&folder);
            Ok(!keys.is_empty())
        };
        remove().map_err(|error: LogError| error.to_string())
    }

    /// Listing both folders is what makes NFS forget that a name was missing.
    fn has(&self, secret: &str, key: &str) -> Result<bool, LogError> {
        let lists = |folder: &PathBuf, name: &str| self.volume.names(folder).map(|all| all.iter().any(|n| n == name));
        Ok(lists(&self.folder, secret)? && lists(&self.folder.join(secret), key)?)
    }
}

impl Secrets for FileSecrets {
    fn read(&self, secret: &str, key: &str) -> Result<Option<Vec<u8>>, String> {
        let path = self.folder.join(plain(secret)?).join(plain(key)?);
        let read = || self.has(secret, key)?.then(|| self.volume.read(&path)).transpose();
        read().map_err(|error| error.to_string())
    }

    fn create(&self, resource: &str, password: &str) -> Result<(), String> {
        let folder = self.folder.join(plain(resource)?);
        let create = || {
            self.volume.create_folder(&folder).during("create", &folder)?;
            if self.volume.names(&folder)?.iter().any(|key| plain(key).is_ok()) {
                return Ok(());
            }
            self.volume.publish(&folder.join(Self::GENERATED), Access::CreatePrivate, b"")?;
            self.volume.publish(&folder.join(PASSWORD_KEY), Access::CreatePrivate, password.as_bytes()).map(drop)
        };
        create().map_err(|error: LogError| error.to_string())
    }

    /// Deleting a user releases its Secret there and then. One that is only missing from a lost catalog keeps it.
    fn is_inherited(&self, _: &UserObject) -> bool {
        false
    }

    fn release(&self, resource: &str) -> Result<(), String> {
        if self.has(resource, Self::GENERATED).map_err(|error| error.to_string())? {
            self.remove(resource)?;
        }
        Ok(())
    }
}

/// Keeps a name inside its folder, and apart from temporary files.
fn plain(name: &str) -> Result<&str, String> {
    let safe = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
    if safe && (1..=253).contains(&name.len()) && !name.starts_with('.') {
        Ok(name)
    } else {
        Err(format!("{name:?} cannot name a Secret or a key: use letters, digits, '.', '_' or '-', and no leading '.'"))
    }
}

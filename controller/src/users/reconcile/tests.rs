use std::fs;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;

use tenure_journal::volume::RealVolume;

use super::*;
use crate::users::FileSecrets;

const GENERATED: &str = "{authentication: {type: scram-sha-512}, \
    authorization: {acls: [{resource: {type: topic, name: orders}, operation: Read}]}}";
const OWN_SECRET: &str =
    "authentication: {type: scram-sha-512, password: {valueFrom: {secretKeyRef: {name: vault, key: bob}}}}";

struct Site {
    layout: Layout,
    volume: Arc<dyn Volume>,
    secrets: FileSecrets,
    _folder: tempfile::TempDir,
}

impl Site {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let layout = Layout::new(folder.path());
        let volume: Arc<dyn Volume> = Arc::new(RealVolume::at(folder.path()).unwrap());
        Self { secrets: FileSecrets::new(volume.clone(), &layout), layout, volume, _folder: folder }
    }

    /// Users are created in the order given.
    fn reconcile(&self, users: &[(&str, &str)]) -> Vec<Outcome> {
        let objects: Vec<_> = (0..)
            .zip(users)
            .map(|(created, (name, yaml))| UserObject {
                name: (*name).to_owned(),
                created: WallTime(created),
                spec: serde_saphyr::from_str(yaml).map_err(|error| error.to_string()),
            })
            .collect();
        Reconciler::default().reconcile(&*self.volume, &self.layout, &objects, &self.secrets).unwrap()
    }

    fn file<T: DeserializeOwned>(&self, name: &str) -> T {
        files::decode(&fs::read(self.layout.cluster().join(name)).unwrap()).unwrap()
    }

    fn metadata(&self, name: &str) -> fs::Metadata {
        fs::metadata(self.layout.cluster().join(name)).unwrap()
    }

    fn logs_in(&self, user: &str, password: &[u8]) -> bool {
        let credentials: Credentials = self.file(files::CREDENTIALS);
        credentials.users.iter().any(|entry| entry.user == user && entry.scram_sha512.accepts_password(password))
    }

    fn password(&self, user: &str) -> Vec<u8> {
        self.secrets.read(user, PASSWORD_KEY).unwrap().unwrap()
    }
}

#[test]
fn passwords_become_private_salted_keys_and_only_a_change_rewrites_them() {
    let site = Site::new();
    site.secrets.store("vault", "bob", "pässword".as_bytes()).unwrap();
    let users = [("alice", GENERATED), ("bob", OWN_SECRET)];
    let outcomes = site.reconcile(&users);
    assert_eq!(outcomes[1].as_ref().unwrap().secret.as_deref(), Some("vault"));
    assert!(site.logs_in("alice", &site.password("alice")) && site.logs_in("bob", "pässword".as_bytes()));
    assert!(!fs::read_to_string(site.layout.cluster().join(files::CREDENTIALS)).unwrap().contains("pässword"));
    for private in [files::CREDENTIALS, "secrets/alice/password", "secrets/vault/bob"] {
        assert_eq!(site.metadata(private).mode() & 0o777, 0o600);
    }

    let inodes = || [files::CREDENTIALS, files::ACLS].map(|name| site.metadata(name).ino());
    let before = inodes();
    site.reconcile(&[users[1], users[0]]);
    assert_eq!(inodes(), before);

    site.secrets.store("vault", "bob", b"renewed").unwrap();
    site.reconcile(&users);
    assert!(site.logs_in("bob", b"renewed") && !site.logs_in("bob", "pässword".as_bytes()));
    assert_eq!(inodes()[1], before[1]);
}

#[test]
fn a_bad_resource_keeps_what_it_had_and_blocks_no_other() {
    let site = Site::new();
    site.reconcile(&[("alice", GENERATED)]);
    let granted: Acls = site.file(files::ACLS);

    for typo in ["authentication: {type: scram}", &GENERATED.replace(", name: orders", "")] {
        let outcomes = site.reconcile(&[
            ("alice", typo),
            ("bob", OWN_SECRET),
            ("carol", "authentication: {type: scram-sha-512}"),
            ("impostor", "{userName: alice, authentication: {type: scram-sha-512}}"),
        ]);
        assert!(outcomes[0].is_err() && outcomes[2].is_ok());
        assert!(outcomes[1].as_ref().unwrap_err().contains("\"vault\""));
        assert!(outcomes[3].as_ref().unwrap_err().contains("older KafkaUser alice"));
        assert!(site.logs_in("alice", &site.password("alice")) && site.logs_in("carol", &site.password("carol")));
        assert_eq!(site.file::<Credentials>(files::CREDENTIALS).users.len(), 2);
        assert_eq!(site.file::<Acls>(files::ACLS), granted);
    }
}

#[test]
fn a_deleted_user_loses_everything_but_a_secret_of_its_own() {
    let site = Site::new();
    site.secrets.store("bob", PASSWORD_KEY, b"mine").unwrap();
    site.reconcile(&[("alice", GENERATED), ("bob", GENERATED)]);
    let first = site.password("alice");

    site.reconcile(&[]);
    assert!(site.file::<Credentials>(files::CREDENTIALS).users.is_empty());
    assert!(site.file::<Acls>(files::ACLS).users.is_empty());

    site.reconcile(&[("alice", GENERATED), ("bob", GENERATED)]);
    assert!(!site.logs_in("alice", &first) && site.logs_in("bob", b"mine"));
}

#[test]
fn a_broken_file_is_rebuilt() {
    let site = Site::new();
    site.reconcile(&[("alice", GENERATED)]);
    fs::write(site.layout.cluster().join(files::CREDENTIALS), "{").unwrap();
    site.reconcile(&[("alice", GENERATED)]);
    assert!(site.logs_in("alice", &site.password("alice")));
}

#[test]
fn a_secret_reference_cannot_leave_the_secrets_folder() {
    let outcomes = Site::new().reconcile(&[("bob", &OWN_SECRET.replace("vault", "'..'"))]);
    assert!(outcomes[0].as_ref().unwrap_err().contains("cannot name a Secret"));
}

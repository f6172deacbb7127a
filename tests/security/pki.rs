//! A certificate authority for one test.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType, IsCa, KeyPair};

pub(super) struct Authority {
    /// Its certificate, as PEM.
    pub(super) file: PathBuf,
    issuer: CertifiedIssuer<'static, KeyPair>,
}

fn params(name: &str) -> CertificateParams {
    let mut params = CertificateParams::new(["localhost".to_owned()]).unwrap();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, name);
    params
}

impl Authority {
    pub(super) fn new(folder: &Path, name: &str) -> Self {
        let mut params = params(name);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let issuer = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
        let file = folder.join(format!("{name}.crt"));
        fs::write(&file, issuer.pem()).unwrap();
        Self { file, issuer }
    }

    /// Writes a key and its certificate, for `CN=name` and the host `localhost`, into one file.
    pub(super) fn issue(&self, name: &str, file: &Path) -> PathBuf {
        self.issue_until(name, file, 86_400)
    }

    /// The same, expiring so many seconds from now.
    pub(super) fn issue_until(&self, name: &str, file: &Path, seconds: u64) -> PathBuf {
        let (key, mut params) = (KeyPair::generate().unwrap(), params(name));
        params.not_after = (SystemTime::now() + Duration::from_secs(seconds)).into();
        let certificate = params.signed_by(&key, &self.issuer).unwrap();
        fs::write(file, key.serialize_pem() + &certificate.pem()).unwrap();
        file.to_owned()
    }
}

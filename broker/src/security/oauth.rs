//! OAUTHBEARER (RFC 7628): tokens are checked here, against the public keys that their issuer publishes.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant, SystemTime};

use jsonwebtoken::jwk::{Jwk, PublicKeyUse};
use jsonwebtoken::{AlgorithmFamily, DecodingKey, Validation};
use parking_lot::RwLock;
use reqwest::{Certificate, Client, Url};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::config::OauthConfig;
use super::password::split_gs2_header;
use super::tls::{provider, read_file};

const REFRESH_EVERY: Duration = Duration::from_secs(300);
/// The least time between two fetches, however many tokens name unknown keys.
const FETCH_GAP: Duration = Duration::from_secs(3);
const FETCH_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_JWKS_BYTES: usize = 1 << 20;
const CLOCK_SKEW_SECONDS: u64 = 30;
/// A client has no time to use a shorter session, or to renew it.
const SHORTEST_SESSION: Duration = Duration::from_secs(1);
/// Clients count a session's lifetime in nanoseconds or in 32 bits of milliseconds, which a far `exp` would overflow.
const LONGEST_SESSION: Duration = Duration::from_secs(21 * 24 * 3600);

pub(super) struct Issuer {
    config: OauthConfig,
    url: Url,
    client: Client,
    /// Empty until the first fetch, so that no token passes.
    keys: RwLock<Vec<Arc<SigningKey>>>,
    /// When the next fetch may start. It is held during one, so logins that need the same key share it.
    next_fetch: tokio::sync::Mutex<Instant>,
    failing: AtomicBool,
}

struct SigningKey {
    id: Option<String>,
    public: DecodingKey,
    validation: Validation,
}

impl Issuer {
    pub(super) fn new(config: &OauthConfig) -> Result<Self, String> {
        let url = Url::parse(&config.jwks_url).map_err(|error| format!("oauth.jwks_url: {error}"))?;
        // The HTTP client takes the process's provider. An error here means that there is one already.
        let _ = provider().install_default();
        let client = Client::builder().timeout(FETCH_TIMEOUT).redirect(reqwest::redirect::Policy::none());
        let client = match (url.scheme(), &config.jwks_ca) {
            ("https", None) => client,
            ("https", Some(path)) => client.tls_certs_only(
                Certificate::from_pem_bundle(&read_file(path)?)
                    .ok()
                    .filter(|roots| !roots.is_empty())
                    .ok_or_else(|| format!("{} does not hold PEM certificates", path.display()))?,
            ),
            ("http", _) if config.allow_http => client.tls_certs_only([]),
            _ => return Err("oauth.jwks_url must be https://, or http:// with allow_http = true".to_owned()),
        };
        Ok(Self {
            config: config.clone(),
            url,
            client: client.build().map_err(describe)?,
            keys: RwLock::default(),
            next_fetch: tokio::sync::Mutex::new(Instant::now()),
            failing: AtomicBool::new(false),
        })
    }

    pub(super) fn is_failing(&self) -> bool {
        self.failing.load(Ordering::Relaxed)
    }

    pub(super) async fn keep_fresh(&self) {
        loop {
            let fetched = self.refresh().await;
            tokio::time::sleep(if fetched { REFRESH_EVERY } else { FETCH_GAP }).await;
        }
    }

    /// Takes the client's one message, and returns the user and how long its session lasts.
    pub(super) async fn check(&self, message: &str) -> Result<(String, Duration), String> {
        let parse = || {
            let (acting_as, pairs) = split_gs2_header(message)?;
            let (scheme, token) = pairs.split('\x01').find_map(|pair| pair.strip_prefix("auth="))?.split_once(' ')?;
            scheme.eq_ignore_ascii_case("bearer").then_some((acting_as, token.trim()))
        };
        let (acting_as, token) = parse().ok_or("malformed OAUTHBEARER message")?;
        let id = jsonwebtoken::decode_header(token).map_err(|_| "the token is not a signed JWT")?.kid;

        let candidates = || -> Vec<Arc<SigningKey>> {
            self.keys.read().iter().filter(|key| id.is_none() || key.id == id).cloned().collect()
        };
        if candidates().is_empty() {
            self.refresh().await;
        }
        let mut claims = Err("the issuer is not known to have the token's key".to_owned());
        for key in candidates() {
            claims = claims.or_else(|_| {
                jsonwebtoken::decode::<Map<String, Value>>(token, &key.public, &key.validation)
                    .map_err(|error| format!("invalid token: {error}"))
            });
        }
        let claim = self.config.user_claim.as_deref().unwrap_or("sub");
        let claims = claims?.claims;
        let expiry = claims.get("exp").and_then(Value::as_f64).ok_or("the token's exp is not a number")?;
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        match claims.get(claim).and_then(Value::as_str).filter(|user| !user.is_empty()) {
            Some(user) if acting_as.is_empty() || acting_as == user => {
                Ok((user.to_owned(), lifetime(expiry - now.as_secs_f64())))
            }
            Some(user) => Err(format!("{user:?} cannot act as another user")),
            None => Err(format!("the token has no text in its claim {claim:?}")),
        }
    }

    /// Says whether it got keys. On failure the old ones stay.
    async fn refresh(&self) -> bool {
        let mut next_fetch = self.next_fetch.lock().await;
        if Instant::now() < *next_fetch {
            return false;
        }
        // Set first as well, since a login that times out drops this future midway.
        *next_fetch = Instant::now() + FETCH_GAP;
        let fetched = self.fetch().await;
        self.failing.store(fetched.is_err(), Ordering::Relaxed);
        *next_fetch = Instant::now() + FETCH_GAP;
        fetched
            .map(|keys| *self.keys.write() = keys)
            .inspect_err(|problem| tracing::error!(issuer = self.config.issuer, problem, "cannot fetch signing keys"))
            .is_ok()
    }

    async fn fetch(&self) -> Result<Vec<Arc<SigningKey>>, String> {
        #[derive(Deserialize)]
        struct KeySet {
            keys: Vec<Value>,
        }

        let sent = self.client.get(self.url.clone()).send().await;
        let mut response = sent.and_then(reqwest::Response::error_for_status).map_err(describe)?;
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(describe)? {
            body.extend(chunk);
            if body.len() > MAX_JWKS_BYTES {
                return Err(format!("the key set is over {MAX_JWKS_BYTES} bytes"));
            }
        }
        let set: KeySet = serde_json::from_slice(&body).map_err(|error| format!("not a key set: {error}"))?;
        Ok(set.keys.into_iter().filter_map(|key| self.signing_key(key)).map(Arc::new).collect())
    }

    /// Skips keys for encryption or of unknown types, and symmetric ones, with which any reader of the set could sign.
    fn signing_key(&self, key: Value) -> Option<SigningKey> {
        let jwk: Jwk = serde_json::from_value(key).ok()?;
        let public = DecodingKey::from_jwk(&jwk).ok().filter(|public| public.family() != AlgorithmFamily::Hmac)?;
        if jwk.common.public_key_use.is_some_and(|purpose| purpose != PublicKeyUse::Signature) {
            return None;
        }
        let mut validation = Validation::new_for_family(public.family());
        validation.set_required_spec_claims(&["exp", "iss", "aud"]);
        validation.set_issuer(&[&self.config.issuer]);
        validation.set_audience(&[&self.config.audience]);
        validation.validate_nbf = true;
        validation.leeway = CLOCK_SKEW_SECONDS;
        Some(SigningKey { id: jwk.common.key_id, public, validation })
    }
}

/// A session ends when its token does. A token that passed only by the allowance for clock skew gets the rest of that.
fn lifetime(seconds_left: f64) -> Duration {
    let is_over = seconds_left < SHORTEST_SESSION.as_secs_f64();
    let seconds = if is_over { seconds_left + CLOCK_SKEW_SECONDS as f64 } else { seconds_left };
    Duration::try_from_secs_f64(seconds.min(LONGEST_SESSION.as_secs_f64())).unwrap_or_default()
}

/// The cause is in the error's sources. The URL is left out, since it may hold a password.
fn describe(error: reqwest::Error) -> String {
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
    causes.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

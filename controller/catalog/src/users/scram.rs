//! The salted keys of SCRAM-SHA-512 (RFC 5802). They check a password, and cannot be used in place of one.

use std::fmt;
use std::num::NonZeroU32;
use std::ops::RangeInclusive;

use base64::prelude::{BASE64_STANDARD, Engine};
use ring::rand::{SecureRandom, SystemRandom};
use ring::{digest, hmac, pbkdf2};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use subtle::ConstantTimeEq;

const KEY_BYTES: usize = digest::SHA512_OUTPUT_LEN;
/// Kafka's bounds. The lower one is also its default.
const ITERATIONS: RangeInclusive<u32> = USUAL_ITERATIONS..=16384;
pub(super) const USUAL_ITERATIONS: u32 = 4096;
/// The length of a generated password or salt.
pub(super) const LETTERS: usize = 25;
const SALT_BYTES: RangeInclusive<usize> = 1..=256;

/// Bytes that are written as base64, and never printed.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[schemars(inline)]
pub struct Base64(pub Vec<u8>);

impl Base64 {
    pub(super) fn random() -> Self {
        let mut bytes = vec![0; 32];
        SystemRandom::new().fill(&mut bytes).expect("the operating system provides randomness");
        Self(bytes)
    }
}

impl TryFrom<String> for Base64 {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        // The decoder's own error shows a byte of the text.
        BASE64_STANDARD.decode(text).map(Self).map_err(|_| "a salt or a key is not base64")
    }
}

impl From<Base64> for String {
    fn from(bytes: Base64) -> Self {
        BASE64_STANDARD.encode(bytes.0)
    }
}

impl fmt::Debug for Base64 {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "<{} bytes>", self.0.len())
    }
}

/// Salted SCRAM-SHA-512 keys, in base64.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Verifier {
    pub salt: Base64,
    pub iterations: u32,
    stored_key: Base64,
    server_key: Base64,
}

impl Verifier {
    /// Derives keys with a fresh salt.
    pub fn of_password(password: &[u8]) -> Self {
        Self::derive(password, letters(&Base64::random().0), USUAL_ITERATIONS)
    }

    /// What KIP-554 sends: the client has salted the password itself.
    pub fn of_salted_password(salted: &[u8], salt: Vec<u8>, iterations: u32) -> Result<Self, String> {
        if salted.len() != KEY_BYTES {
            return Err(format!("a salted password has {KEY_BYTES} bytes, not {}", salted.len()));
        }
        Self::keys(salted, salt, iterations).checked()
    }

    /// Keys that no password matches.
    pub(super) fn unmatched(salt: Vec<u8>, iterations: u32) -> Self {
        let zeros = Base64(vec![0; KEY_BYTES]);
        Self { salt: Base64(salt), iterations, stored_key: zeros.clone(), server_key: zeros }
    }

    pub(super) fn checked(self) -> Result<Self, String> {
        if !ITERATIONS.contains(&self.iterations) {
            return Err(format!("iterations must be from {} to {}", ITERATIONS.start(), ITERATIONS.end()));
        }
        if !SALT_BYTES.contains(&self.salt.0.len()) {
            return Err(format!("the salt must have from {} to {} bytes", SALT_BYTES.start(), SALT_BYTES.end()));
        }
        if self.stored_key.0.len() != KEY_BYTES || self.server_key.0.len() != KEY_BYTES {
            return Err(format!("storedKey and serverKey must have {KEY_BYTES} bytes each"));
        }
        Ok(self)
    }

    /// Takes some milliseconds of CPU, by design.
    pub fn accepts_password(&self, password: &[u8]) -> bool {
        Self::derive(password, self.salt.0.clone(), self.iterations).stored_key.0.ct_eq(&self.stored_key.0).into()
    }

    /// Checks a client's proof over the exchange so far, and returns the server's own.
    pub fn answer_proof(&self, exchange: &[u8], proof: &[u8]) -> Option<Vec<u8>> {
        let signature = sign(&self.stored_key.0, exchange);
        let client_key: Vec<u8> = proof.iter().zip(signature.as_ref()).map(|(a, b)| a ^ b).collect();
        let matches: bool = digest::digest(&digest::SHA512, &client_key).as_ref().ct_eq(&self.stored_key.0).into();
        (matches && proof.len() == KEY_BYTES).then(|| sign(&self.server_key.0, exchange).as_ref().to_vec())
    }

    fn derive(password: &[u8], salt: Vec<u8>, iterations: u32) -> Self {
        let mut salted = [0; KEY_BYTES];
        let rounds = NonZeroU32::new(iterations).unwrap_or(NonZeroU32::MIN);
        pbkdf2::derive(pbkdf2::PBKDF2_HMAC_SHA512, rounds, &salt, password, &mut salted);
        Self::keys(&salted, salt, iterations)
    }

    fn keys(salted: &[u8], salt: Vec<u8>, iterations: u32) -> Self {
        let stored_key = digest::digest(&digest::SHA512, sign(salted, b"Client Key").as_ref());
        Self {
            salt: Base64(salt),
            iterations,
            stored_key: Base64(stored_key.as_ref().to_vec()),
            server_key: Base64(sign(salted, b"Server Key").as_ref().to_vec()),
        }
    }
}

pub(super) fn sign(key: &[u8], message: &[u8]) -> hmac::Tag {
    hmac::sign(&hmac::Key::new(hmac::HMAC_SHA512, key), message)
}

/// Digits and letters that hold 129 bits, as in the salts of Kafka's Java tools.
pub(super) fn letters(random: &[u8]) -> Vec<u8> {
    random.iter().take(LETTERS).map(|byte| b"0123456789abcdefghijklmnopqrstuvwxyz"[usize::from(byte % 36)]).collect()
}

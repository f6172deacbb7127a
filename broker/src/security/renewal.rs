//! SASL on a connection that has logged in: re-authentication (KIP-368), by which a new token extends a session.
//!
//! Other requests may come between its two, for as long as the old token lasts.

use std::time::Duration;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::{
    ApiKey, SaslAuthenticateRequest, SaslAuthenticateResponse, SaslHandshakeRequest, SaslHandshakeResponse,
};
use tokio::time::Instant;

use super::config::Mechanism;
use super::login::{MAX_FRAME_BYTES, refusal};
use super::session::Ending;
use crate::api::{Api, Context, Rule, text};

pub(super) fn apis() -> Vec<Api> {
    vec![
        Api::new(ApiKey::SaslHandshake, 0..=1, Rule::AnyPrincipal, handshake),
        Api::new(ApiKey::SaslAuthenticate, 0..=2, Rule::AnyPrincipal, authenticate),
    ]
}

/// What a client is told of a session's lifetime, in which 0 means for ever.
pub(super) fn lifetime_ms(lifetime: Duration) -> i64 {
    i64::try_from(lifetime.as_millis()).unwrap_or(i64::MAX).max(1)
}

async fn handshake(cx: Context, request: SaslHandshakeRequest) -> SaslHandshakeResponse {
    let failure = |error: ResponseError| SaslHandshakeResponse::default().with_error_code(error.code());
    let Some(token) = cx.session().token() else { return failure(ResponseError::IllegalSaslState) };
    let mechanism = Mechanism::OauthBearer.name();
    let was_renewing = std::mem::replace(&mut token.lock().is_renewing, true);
    // After version 0 come messages with no request around them, which nothing here would read.
    let response = if was_renewing || cx.version == 0 {
        refuse(&cx, "SaslHandshake is out of turn");
        failure(ResponseError::IllegalSaslState)
    } else if request.mechanism.as_str() != mechanism {
        refuse(&cx, "the mechanism has changed");
        failure(ResponseError::UnsupportedSaslMechanism)
    } else {
        SaslHandshakeResponse::default()
    };
    response.with_mechanisms(vec![mechanism.into()])
}

async fn authenticate(cx: Context, request: SaslAuthenticateRequest) -> SaslAuthenticateResponse {
    let Some(token) = cx.session().token().filter(|token| token.lock().is_renewing) else {
        if cx.session().token().is_some() {
            refuse(&cx, "SaslAuthenticate is out of turn");
        }
        return SaslAuthenticateResponse::default()
            .with_error_code(ResponseError::IllegalSaslState.code())
            .with_error_message(Some(text(
                "this listener does not use SASL, or the connection has logged in already",
            )));
    };
    match check(&cx, &request.auth_bytes).await {
        Ok(lifetime) => {
            let mut token = token.lock();
            (token.expires, token.is_renewing) = (Instant::now() + lifetime, false);
            SaslAuthenticateResponse::default().with_session_lifetime_ms(lifetime_ms(lifetime))
        }
        Err(why) => {
            refuse(&cx, &why);
            refusal()
        }
    }
}

/// Returns how long the new token lasts.
async fn check(cx: &Context, message: &[u8]) -> Result<Duration, String> {
    let listener = cx.node.security.listeners.iter().find(|listener| listener.name == cx.listener());
    let issuer = listener.and_then(|listener| listener.issuer.as_ref()).ok_or("the listener has no issuer")?;
    let message = str::from_utf8(message).ok().filter(|message| message.len() <= MAX_FRAME_BYTES);
    let (user, lifetime) = issuer.check(message.ok_or("the message is too long, or not UTF-8")?).await?;
    if user == cx.session().user() { Ok(lifetime) } else { Err(format!("the new token is for {user:?}")) }
}

fn refuse(cx: &Context, why: &str) {
    cx.node.security.logins_refused.inc();
    let (listener, principal) = (cx.listener(), cx.session().principal());
    tracing::warn!(listener, peer = %cx.peer(), ?principal, why, "refused a re-authentication");
    cx.session().end(Ending::NotRenewed);
}

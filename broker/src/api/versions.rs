//! The handshake, as far as it reaches a connection that has been admitted.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::api_versions_response::ApiVersion;
use kafka_protocol::messages::*;

use super::dispatch::APIS;
use super::{Api, Context, Rule, text};

const NEWEST: i16 = 4;

pub(super) fn apis() -> Vec<Api> {
    // A listener with SASL has finished the login before its connections come here.
    let out_of_turn = ResponseError::IllegalSaslState.code();
    vec![
        Api::new(
            ApiKey::ApiVersions,
            0..=NEWEST,
            Rule::AnyPrincipal,
            |cx: Context, _: ApiVersionsRequest| async move { api_versions(cx.version).0 },
        ),
        Api::new(ApiKey::SaslHandshake, 0..=1, Rule::AnyPrincipal, move |_, _: SaslHandshakeRequest| async move {
            SaslHandshakeResponse::default().with_error_code(out_of_turn)
        }),
        Api::new(
            ApiKey::SaslAuthenticate,
            0..=2,
            Rule::AnyPrincipal,
            move |_, _: SaslAuthenticateRequest| async move {
                let why = text("this listener does not use SASL, or the connection has logged in already");
                SaslAuthenticateResponse::default().with_error_code(out_of_turn).with_error_message(Some(why))
            },
        ),
    ]
}

/// The answer to ApiVersions, and the version to encode it in. A client that is newer than the broker gets an error in
/// version 0, which every client reads, and asks again.
pub(crate) fn api_versions(version: i16) -> (ApiVersionsResponse, i16) {
    let listed = |api: &Api| {
        ApiVersion::default()
            .with_api_key(api.key as i16)
            .with_min_version(*api.versions.start())
            .with_max_version(*api.versions.end())
    };
    let response = ApiVersionsResponse::default().with_api_keys(APIS.values().map(listed).collect());
    if (0..=NEWEST).contains(&version) {
        (response, version)
    } else {
        (response.with_error_code(ResponseError::UnsupportedVersion.code()), 0)
    }
}

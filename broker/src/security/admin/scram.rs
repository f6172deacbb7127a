//! DescribeUserScramCredentials and AlterUserScramCredentials (KIP-554).

use std::collections::BTreeMap;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::alter_user_scram_credentials_response::AlterUserScramCredentialsResult;
use kafka_protocol::messages::describe_user_scram_credentials_response::{
    CredentialInfo, DescribeUserScramCredentialsResult,
};
use kafka_protocol::messages::{
    AlterUserScramCredentialsRequest, AlterUserScramCredentialsResponse, DescribeUserScramCredentialsRequest,
    DescribeUserScramCredentialsResponse,
};
use tenure_catalog::users::acl::WILDCARD;
use tenure_catalog::users::scram::Verifier;

use super::edit::{Change, Edit, Users};
use crate::api::{Context, Failure, Outcome, require, status, text};
use crate::security::{Operation, Resource, refresh_passwords};

const SHA_512: i8 = 2;

/// A request gets one answer for each user, so a user who is named twice gets an error.
fn once_each<'a, T>(items: impl Iterator<Item = (&'a str, Outcome<T>)>) -> BTreeMap<&'a str, Outcome<T>> {
    let mut by_user = BTreeMap::new();
    for (user, outcome) in items {
        let twice = || Err(Failure::new(ResponseError::DuplicateResource, "the request names this user twice"));
        by_user.entry(user).and_modify(|earlier| *earlier = twice()).or_insert(outcome);
    }
    by_user
}

pub(super) async fn describe(
    cx: Context,
    request: DescribeUserScramCredentialsRequest,
) -> DescribeUserScramCredentialsResponse {
    let allowed = require(&cx, Operation::Describe, Resource::Cluster);
    let (code, message) = status(&allowed);
    let response = DescribeUserScramCredentialsResponse::default().with_error_code(code).with_error_message(message);
    if allowed.is_err() {
        return response;
    }
    refresh_passwords(&cx.node).await;
    let (passwords, nobody) = (cx.node.security.passwords.get(), BTreeMap::new());
    let known = passwords.as_ref().map_or(&nobody, |passwords| &passwords.users);
    let asked: Vec<&str> = match &request.users {
        Some(users) if !users.is_empty() => users.iter().map(|user| user.name.as_str()).collect(),
        _ => known.keys().map(String::as_str).collect(),
    };
    let missing = || Failure::new(ResponseError::ResourceNotFound, "the user has no SCRAM credential");
    let found = once_each(asked.into_iter().map(|user| (user, known.get(user).ok_or_else(missing))));
    let results = found.into_iter().map(|(user, keys)| {
        let (code, message) = status(&keys);
        let info = keys.map(|entry| {
            CredentialInfo::default()
                .with_mechanism(SHA_512)
                .with_iterations(entry.scram_sha512.iterations.cast_signed())
        });
        DescribeUserScramCredentialsResult::default()
            .with_user(text(user))
            .with_error_code(code)
            .with_error_message(message)
            .with_credential_infos(info.into_iter().collect())
    });
    response.with_results(results.collect())
}

pub(super) async fn alter(cx: Context, request: AlterUserScramCredentialsRequest) -> AlterUserScramCredentialsResponse {
    let deletions = request.deletions.iter().map(|item| (item.name.as_str(), item.mechanism, Ok(None)));
    let upsertions = request.upsertions.iter().map(|item| {
        let iterations = item.iterations.try_into().unwrap_or(0);
        let keys = Verifier::of_salted_password(&item.salted_password, item.salt.to_vec(), iterations);
        (item.name.as_str(), item.mechanism, keys.map(Some))
    });
    let edits = deletions.chain(upsertions).map(|(user, mechanism, keys)| (user, edit(user, mechanism, keys)));
    let (names, mut edits): (Vec<_>, Vec<_>) = once_each(edits).into_iter().unzip();

    let users = async {
        require(&cx, Operation::Alter, Resource::Cluster)?;
        Users::read(&cx).await
    };
    match users.await {
        Ok(users) => users.commit(&cx, &mut edits).await,
        Err(failure) => edits.fill(Err(failure)),
    }
    let results = names.into_iter().zip(&edits).map(|(user, outcome)| {
        let (code, message) = status(outcome);
        AlterUserScramCredentialsResult::default()
            .with_user(text(user))
            .with_error_code(code)
            .with_error_message(message)
    });
    AlterUserScramCredentialsResponse::default().with_results(results.collect())
}

fn edit(user: &str, mechanism: i8, keys: Result<Option<Verifier>, String>) -> Outcome<Edit> {
    let unacceptable = |why| Failure::new(ResponseError::UnacceptableCredential, why);
    if mechanism != SHA_512 {
        return Err(Failure::new(ResponseError::UnsupportedSaslMechanism, "only SCRAM-SHA-512 is supported"));
    }
    if user.is_empty() || user == WILDCARD {
        return Err(unacceptable(format!("{user:?} cannot be a user's name")));
    }
    Ok(Edit { user: user.to_owned(), change: Change::Scram(keys.map_err(unacceptable)?) })
}

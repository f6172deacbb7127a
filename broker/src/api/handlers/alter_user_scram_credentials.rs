//! AlterUserScramCredentials.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::alter_user_scram_credentials_response::AlterUserScramCredentialsResult;
use kafka_protocol::messages::{AlterUserScramCredentialsRequest, AlterUserScramCredentialsResponse};
use tenure_catalog::users::acl::WILDCARD;
use tenure_catalog::users::scram::Verifier;

use crate::api::common::access::require;
use crate::api::common::scram::{SHA_512, once_each};
use crate::api::common::user_edit::{SpecEdit, UserEdit, Users};
use crate::api::errors::{ItemError, ItemResult, status};
use crate::api::{Context, text};
use crate::security::{Operation, Resource};

pub(crate) async fn handle(
    cx: Context,
    request: AlterUserScramCredentialsRequest,
) -> AlterUserScramCredentialsResponse {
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

fn edit(user: &str, mechanism: i8, keys: Result<Option<Verifier>, String>) -> ItemResult<UserEdit> {
    let unacceptable = |why| ItemError::new(ResponseError::UnacceptableCredential, why);
    if mechanism != SHA_512 {
        return Err(ItemError::new(ResponseError::UnsupportedSaslMechanism, "only SCRAM-SHA-512 is supported"));
    }
    if user.is_empty() || user == WILDCARD {
        return Err(unacceptable(format!("{user:?} cannot be a user's name")));
    }
    Ok(UserEdit { user: user.to_owned(), change: SpecEdit::Scram(keys.map_err(unacceptable)?) })
}

//! DeleteAcls.

use kafka_protocol::messages::delete_acls_request::DeleteAclsFilter;
use kafka_protocol::messages::delete_acls_response::{DeleteAclsFilterResult, DeleteAclsMatchingAcl};
use kafka_protocol::messages::{DeleteAclsRequest, DeleteAclsResponse};
use tenure_catalog::users::acl::Acl;

use crate::api::common::acls::{editable, in_force, selects};
use crate::api::common::user_edit::{SpecEdit, UserEdit, Users};
use crate::api::errors::status;
use crate::api::{Context, text};
use crate::security::USER;

pub(crate) async fn handle(cx: Context, request: DeleteAclsRequest) -> DeleteAclsResponse {
    let results = match editable(&cx).await {
        Ok(users) => revoke(&cx, &users, &request.filters).await,
        Err(failure) => {
            let result = DeleteAclsFilterResult::default().with_error_code(failure.error.code());
            vec![result.with_error_message(Some(failure.message)); request.filters.len()]
        }
    };
    DeleteAclsResponse::default().with_filter_results(results)
}

async fn revoke(cx: &Context, users: &Users, filters: &[DeleteAclsFilter]) -> Vec<DeleteAclsFilterResult> {
    // The two differ while the operator is away, and for a resource that has gone bad.
    let mut doomed = in_force(cx).await;
    doomed.extend(users.acls());
    doomed.retain(|entry| filters.iter().any(|filter| selects(filter, entry)));
    let revocation =
        |(user, acl): &(String, Acl)| Ok(UserEdit { user: user.clone(), change: SpecEdit::Revoke(acl.clone()) });
    let mut edits: Vec<_> = doomed.iter().map(revocation).collect();
    users.commit(cx, &mut edits).await;

    let result = |filter| {
        let selected = doomed.iter().zip(&edits).filter(|(entry, _)| selects(filter, entry));
        let matching = selected.map(|((user, acl), outcome)| {
            let (code, message) = status(outcome);
            DeleteAclsMatchingAcl::default()
                .with_error_code(code)
                .with_error_message(message)
                .with_resource_type(acl.resource_type as i8)
                .with_resource_name(text(&acl.name))
                .with_pattern_type(acl.pattern_type as i8)
                .with_principal(text(format_args!("{USER}{user}")))
                .with_host(text(acl.host))
                .with_operation(acl.operation as i8)
                .with_permission_type(acl.permission as i8)
        });
        DeleteAclsFilterResult::default().with_error_message(None).with_matching_acls(matching.collect())
    };
    filters.iter().map(result).collect()
}

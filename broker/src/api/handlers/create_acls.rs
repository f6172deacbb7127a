//! CreateAcls.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::create_acls_request::AclCreation;
use kafka_protocol::messages::create_acls_response::AclCreationResult;
use kafka_protocol::messages::{CreateAclsRequest, CreateAclsResponse};
use tenure_catalog::users::acl::{Acl, Pattern, Permission, ResourceKind};

use crate::api::Context;
use crate::api::common::acls::editable;
use crate::api::common::user_edit::{SpecEdit, UserEdit};
use crate::api::errors::{ItemError, status};
use crate::security::{Operation, USER};

pub(crate) async fn handle(cx: Context, request: CreateAclsRequest) -> CreateAclsResponse {
    let invalid = |why| ItemError::new(ResponseError::InvalidRequest, why);
    let mut edits: Vec<_> = request.creations.iter().map(|creation| grant(creation).map_err(invalid)).collect();
    match editable(&cx).await {
        Ok(users) => users.commit(&cx, &mut edits).await,
        Err(failure) => edits.fill(Err(failure)),
    }
    let result = |(code, message)| AclCreationResult::default().with_error_code(code).with_error_message(message);
    CreateAclsResponse::default().with_results(edits.iter().map(status).map(result).collect())
}

fn grant(creation: &AclCreation) -> Result<UserEdit, String> {
    fn decode<T: Copy>(what: &str, code: i8, known: &[T], code_of: fn(T) -> i8) -> Result<T, String> {
        known.iter().copied().find(|value| code_of(*value) == code).ok_or(format!("an ACL cannot have {what} {code}"))
    }
    use {Operation::*, ResourceKind::*};
    let kinds = [Topic, Group, Cluster, TransactionalId];
    let operations = [
        All,
        Read,
        Write,
        Create,
        Delete,
        Alter,
        Describe,
        ClusterAction,
        DescribeConfigs,
        AlterConfigs,
        IdempotentWrite,
    ];
    let (patterns, permissions) = ([Pattern::Literal, Pattern::Prefix], [Permission::Allow, Permission::Deny]);
    let acl = Acl {
        resource_type: decode("the resource type", creation.resource_type, &kinds, |kind| kind as i8)?,
        name: creation.resource_name.to_string(),
        pattern_type: decode("the pattern type", creation.resource_pattern_type, &patterns, |pattern| pattern as i8)?,
        host: creation.host.parse()?,
        operation: decode("the operation", creation.operation, &operations, |operation| operation as i8)?,
        permission: decode("the permission type", creation.permission_type, &permissions, |kind| kind as i8)?,
    };
    let user = creation.principal.strip_prefix(USER).ok_or(format!("a principal starts with {USER:?}"))?;
    Ok(UserEdit { user: user.to_owned(), change: SpecEdit::Grant(acl.checked()?) })
}

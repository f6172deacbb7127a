//! DescribeAcls, CreateAcls and DeleteAcls.

use std::collections::{BTreeMap, BTreeSet};

use kafka_protocol::ResponseError;
use kafka_protocol::messages::create_acls_request::AclCreation;
use kafka_protocol::messages::create_acls_response::AclCreationResult;
use kafka_protocol::messages::delete_acls_request::DeleteAclsFilter;
use kafka_protocol::messages::delete_acls_response::{DeleteAclsFilterResult, DeleteAclsMatchingAcl};
use kafka_protocol::messages::describe_acls_response::{AclDescription, DescribeAclsResource};
use kafka_protocol::messages::{
    CreateAclsRequest, CreateAclsResponse, DeleteAclsRequest, DeleteAclsResponse, DescribeAclsRequest,
    DescribeAclsResponse,
};
use tenure_catalog::users::acl::{Acl, Pattern, Permission, ResourceKind};

use super::edit::{Change, Edit, Users};
use crate::api::{Context, Failure, Outcome, require, status, text};
use crate::security::{Operation, Resource, USER, refresh_acls};

/// In a filter, the code that stands for every value.
const ANY: i8 = 1;
/// In a filter, the pattern type that finds every rule that bears on a name.
const MATCH: i8 = 2;

fn may(cx: &Context, operation: Operation) -> Outcome<()> {
    require(cx, operation, Resource::Cluster)?;
    let off = || Failure::new(ResponseError::SecurityDisabled, "this broker enforces no ACLs: see security.acls");
    cx.node.security.enforces_acls.then_some(()).ok_or_else(off)
}

async fn editable(cx: &Context) -> Outcome<Users> {
    may(cx, Operation::Alter)?;
    Users::read(cx).await
}

async fn in_force(cx: &Context) -> BTreeSet<(String, Acl)> {
    refresh_acls(&cx.node).await;
    let acls = cx.node.security.acls.get().unwrap_or_default();
    acls.entries().map(|(user, acl)| (user.to_owned(), acl.clone())).collect()
}

fn selects(filter: &DeleteAclsFilter, (user, acl): &(String, Acl)) -> bool {
    let code = |asked: i8, actual: i8| asked == ANY || asked == actual;
    let name = filter.resource_name_filter.as_deref();
    let resource = match filter.pattern_type_filter {
        MATCH => name.is_none_or(|name| acl.covers(name)),
        pattern => code(pattern, acl.pattern_type as i8) && name.is_none_or(|name| name == acl.name),
    };
    resource
        && code(filter.resource_type_filter, acl.resource_type as i8)
        && code(filter.operation, acl.operation as i8)
        && code(filter.permission_type, acl.permission as i8)
        && filter.principal_filter.as_deref().is_none_or(|principal| principal.strip_prefix(USER) == Some(user))
        && filter.host_filter.as_deref().is_none_or(|host| host.parse() == Ok(acl.host))
}

pub(super) async fn describe(cx: Context, request: DescribeAclsRequest) -> DescribeAclsResponse {
    let allowed = may(&cx, Operation::Describe);
    let (code, message) = status(&allowed);
    let response = DescribeAclsResponse::default().with_error_code(code).with_error_message(message);
    if allowed.is_err() {
        return response;
    }
    let filter = DeleteAclsFilter::default()
        .with_resource_type_filter(request.resource_type_filter)
        .with_resource_name_filter(request.resource_name_filter)
        .with_pattern_type_filter(request.pattern_type_filter)
        .with_principal_filter(request.principal_filter)
        .with_host_filter(request.host_filter)
        .with_operation(request.operation)
        .with_permission_type(request.permission_type);
    let mut by_resource = BTreeMap::<_, Vec<_>>::new();
    for (user, acl) in in_force(&cx).await.into_iter().filter(|entry| selects(&filter, entry)) {
        by_resource.entry((acl.resource_type, acl.name, acl.pattern_type)).or_default().push(
            AclDescription::default()
                .with_principal(text(format_args!("{USER}{user}")))
                .with_host(text(acl.host))
                .with_operation(acl.operation as i8)
                .with_permission_type(acl.permission as i8),
        );
    }
    let resources = by_resource.into_iter().map(|((kind, name, pattern), acls)| {
        DescribeAclsResource::default()
            .with_resource_type(kind as i8)
            .with_resource_name(text(name))
            .with_pattern_type(pattern as i8)
            .with_acls(acls)
    });
    response.with_resources(resources.collect())
}

pub(super) async fn create(cx: Context, request: CreateAclsRequest) -> CreateAclsResponse {
    let invalid = |why| Failure::new(ResponseError::InvalidRequest, why);
    let mut edits: Vec<_> = request.creations.iter().map(|creation| grant(creation).map_err(invalid)).collect();
    match editable(&cx).await {
        Ok(users) => users.commit(&cx, &mut edits).await,
        Err(failure) => edits.fill(Err(failure)),
    }
    let result = |(code, message)| AclCreationResult::default().with_error_code(code).with_error_message(message);
    CreateAclsResponse::default().with_results(edits.iter().map(status).map(result).collect())
}

fn grant(creation: &AclCreation) -> Result<Edit, String> {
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
    Ok(Edit { user: user.to_owned(), change: Change::Grant(acl.checked()?) })
}

pub(super) async fn delete(cx: Context, request: DeleteAclsRequest) -> DeleteAclsResponse {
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
    let revocation = |(user, acl): &(String, Acl)| Ok(Edit { user: user.clone(), change: Change::Revoke(acl.clone()) });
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

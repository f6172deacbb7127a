//! The ACLs in force, and the filters that select among them.

use std::collections::BTreeSet;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::delete_acls_request::DeleteAclsFilter;
use tenure_catalog::users::acl::Acl;

use crate::api::Context;
use crate::api::common::access::require;
use crate::api::common::user_edit::Users;
use crate::api::errors::{ItemError, ItemResult};
use crate::security::{Operation, Resource, USER};

/// In a filter, the code that stands for every value.
const ANY: i8 = 1;
/// In a filter, the pattern type that finds every rule that bears on a name.
const MATCH: i8 = 2;

pub(crate) fn may_administer(cx: &Context, operation: Operation) -> ItemResult<()> {
    require(cx, operation, Resource::Cluster)?;
    let off = || ItemError::new(ResponseError::SecurityDisabled, "this broker enforces no ACLs: see security.acls");
    cx.parts.security.enforces_acls().then_some(()).ok_or_else(off)
}

pub(crate) async fn editable(cx: &Context) -> ItemResult<Users> {
    may_administer(cx, Operation::Alter)?;
    Users::read(cx).await
}

pub(crate) async fn in_force(cx: &Context) -> BTreeSet<(String, Acl)> {
    cx.parts.security.refresh_acls().await;
    let acls = cx.parts.security.acls().unwrap_or_default();
    acls.entries().map(|(user, acl)| (user.to_owned(), acl.clone())).collect()
}

pub(crate) fn selects(filter: &DeleteAclsFilter, (user, acl): &(String, Acl)) -> bool {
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

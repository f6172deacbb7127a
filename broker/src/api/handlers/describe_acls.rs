//! DescribeAcls.

use std::collections::BTreeMap;

use kafka_protocol::messages::delete_acls_request::DeleteAclsFilter;
use kafka_protocol::messages::describe_acls_response::{AclDescription, DescribeAclsResource};
use kafka_protocol::messages::{DescribeAclsRequest, DescribeAclsResponse};

use crate::api::common::acls::{in_force, may_administer, selects};
use crate::api::errors::status;
use crate::api::{Context, text};
use crate::security::{Operation, USER};

pub(crate) async fn handle(cx: Context, request: DescribeAclsRequest) -> DescribeAclsResponse {
    let allowed = may_administer(&cx, Operation::Describe);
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

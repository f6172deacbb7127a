//! The APIs for ACLs and SCRAM credentials. They describe what is in force, and change it by editing KafkaUsers.

mod acls;
mod edit;
mod scram;

use kafka_protocol::messages::{ApiKey, DescribeClientQuotasRequest, DescribeClientQuotasResponse};

use super::{Operation, Resource};
use crate::api::{Api, Context, ResourceType, Rule, require, status};

pub(super) fn apis() -> Vec<Api> {
    use {Operation::*, ResourceType::Cluster, Rule::Needs};
    vec![
        Api::new(ApiKey::DescribeAcls, 1..=3, Needs(&[(Describe, Cluster)]), acls::describe),
        Api::new(ApiKey::CreateAcls, 1..=3, Needs(&[(Alter, Cluster)]), acls::create),
        Api::new(ApiKey::DeleteAcls, 1..=3, Needs(&[(Alter, Cluster)]), acls::delete),
        Api::new(ApiKey::DescribeUserScramCredentials, 0..=0, Needs(&[(Describe, Cluster)]), scram::describe),
        Api::new(ApiKey::AlterUserScramCredentials, 0..=0, Needs(&[(Alter, Cluster)]), scram::alter),
        Api::new(ApiKey::DescribeClientQuotas, 0..=1, Needs(&[(DescribeConfigs, Cluster)]), quotas),
    ]
}

/// There are no quotas, but `kafka-configs` asks for them before it describes a user's credentials.
async fn quotas(cx: Context, _: DescribeClientQuotasRequest) -> DescribeClientQuotasResponse {
    let (code, message) = status(&require(&cx, Operation::DescribeConfigs, Resource::Cluster));
    DescribeClientQuotasResponse::default().with_error_code(code).with_error_message(message).with_entries(Some(vec![]))
}

//! The brokers: DescribeCluster, UnregisterBroker and ListPartitionReassignments.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_cluster_response::DescribeClusterBroker;
use kafka_protocol::messages::*;
use tenure_controller::Report;
use tenure_journal::decision::Health;
use tenure_journal::ids::NodeId;
use tenure_journal::state::ClusterState;

use super::change::{patience, wait_until};
use super::{Context, Failure, Operation, Outcome, Resource, require, status, text};

/// The endpoint type that asks for brokers. The other asks for KRaft's controllers.
const BROKERS: i8 = 1;

pub(super) fn broker_id(id: NodeId) -> BrokerId {
    BrokerId(id.0 as i32)
}

/// Where clients send admin requests. Every broker serves them, so this one stands in while the controller is away.
pub(super) fn controller(cx: &Context, state: &ClusterState) -> BrokerId {
    let is_alive = |id: &NodeId| state.brokers().get(id).is_some_and(|broker| broker.health == Health::Alive);
    let controller = state.term().map(|term| term.name.node_id());
    broker_id(
        controller.filter(|id| is_alive(id) && cx.endpoint(state, *id).is_some()).unwrap_or(cx.node.membership.id),
    )
}

pub(super) async fn describe(cx: Context, request: DescribeClusterRequest) -> DescribeClusterResponse {
    let mut response = DescribeClusterResponse::default();
    if request.endpoint_type != BROKERS {
        let why = text("Tenure has no separate controllers: connect to a broker as a broker");
        return response.with_error_code(ResponseError::MismatchedEndpointType.code()).with_error_message(Some(why));
    }
    let state = cx.node.state();
    let brokers = state.brokers().iter().filter_map(|(id, broker)| {
        let is_fenced = matches!(broker.health, Health::Draining | Health::Dead);
        let (host, port) = cx.endpoint(&state, *id).filter(|_| request.include_fenced_brokers || !is_fenced)?;
        let broker = DescribeClusterBroker::default().with_broker_id(broker_id(*id)).with_is_fenced(is_fenced);
        Some(broker.with_host(host).with_port(port))
    });
    if request.include_cluster_authorized_operations {
        response.cluster_authorized_operations = cluster_operations(&cx);
    }
    response
        .with_cluster_id(state.cluster().map(text).unwrap_or_default())
        .with_controller_id(controller(&cx, &state))
        .with_brokers(brokers.collect())
}

pub(super) fn cluster_operations(cx: &Context) -> i32 {
    if cx.allows(Operation::Describe, Resource::Cluster) { cx.authorized_operations(Resource::Cluster) } else { 0 }
}

pub(super) async fn unregister(cx: Context, request: UnregisterBrokerRequest) -> UnregisterBrokerResponse {
    let (code, message) = status(&remove(&cx, request.broker_id.0).await);
    UnregisterBrokerResponse::default().with_error_code(code).with_error_message(message)
}

async fn remove(cx: &Context, id: i32) -> Outcome<()> {
    use ResponseError::*;
    require(cx, Operation::Alter, Resource::Cluster)?;
    let state = cx.node.state();
    let row = u32::try_from(id).ok().and_then(|id| state.brokers().get_key_value(&NodeId(id)));
    let (&broker, row) =
        row.ok_or_else(|| Failure::new(BrokerIdNotRegistered, format_args!("there is no broker {id}")))?;
    if row.health != Health::Dead {
        return Err(Failure::new(InvalidRequest, format_args!("{} is running: stop it first", row.name())));
    }
    cx.node.report(Report::RemoveBroker { broker, principal: cx.principal() });
    let is_removed = |state: &ClusterState| !state.brokers().contains_key(&broker);
    wait_until(cx, patience(0), is_removed).await;
    if is_removed(&cx.node.state()) {
        Ok(())
    } else {
        Err(Failure::new(RequestTimedOut, format_args!("the controller has not removed {} yet", row.name())))
    }
}

/// A partition changes hands in one decision, with nothing to copy, so no reassignment is ever under way.
pub(super) async fn reassignments(
    cx: Context,
    _: ListPartitionReassignmentsRequest,
) -> ListPartitionReassignmentsResponse {
    let (code, message) = status(&require(&cx, Operation::Describe, Resource::Cluster));
    ListPartitionReassignmentsResponse::default().with_error_code(code).with_error_message(message)
}

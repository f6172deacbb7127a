//! The table of APIs: for each, its versions, its access rule and its handler.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::LazyLock;

use bytes::Bytes;
use futures::FutureExt;
use futures::future::BoxFuture;
use kafka_protocol::messages::ApiKey;
use kafka_protocol::protocol::{Decodable, Encodable};

use super::wire::{Body, Refusal};
use super::{Context, Operation, Resource};

/// Who may call an API. Only the handler can find the resources in a request, so it makes the check.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Rule {
    /// It tells nothing that needs protecting.
    AnyPrincipal,
    /// The checks that the handler makes. In a debug build it can make no other, so the list cannot go stale.
    Needs(&'static [(Operation, ResourceType)]),
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum ResourceType {
    Cluster,
    Topic,
    Group,
}

impl Rule {
    pub(super) fn lists(self, operation: Operation, resource: Resource<'_>) -> bool {
        let Self::Needs(checks) = self else { return false };
        checks.iter().filter(|check| check.0 == operation).any(|check| {
            matches!(
                (check.1, resource),
                (ResourceType::Cluster, Resource::Cluster)
                    | (ResourceType::Topic, Resource::Topic(_))
                    | (ResourceType::Group, Resource::Group(_))
            )
        })
    }
}

/// What a handler does about a request. One that always answers at once returns its response bare.
pub(crate) enum Reply<R> {
    Now(R),
    /// The request has taken its place in line, so the next one may be read while this one completes.
    Later(BoxFuture<'static, Reply<R>>),
    /// The client expects no answer.
    Silent,
    /// Closes the connection: the only way to tell a client that expects no answer of an error.
    Close,
}

impl<R> Reply<R> {
    pub(crate) fn later(rest: impl Future<Output = Self> + Send + 'static) -> Self {
        Self::Later(rest.boxed())
    }
}

pub(crate) trait IntoReply: Send + 'static {
    type Response: Encodable + Send + 'static;

    fn into_reply(self) -> Reply<Self::Response>;
}

impl<R: Encodable + Send + 'static> IntoReply for R {
    type Response = R;

    fn into_reply(self) -> Reply<R> {
        Reply::Now(self)
    }
}

impl<R: Encodable + Send + 'static> IntoReply for Reply<R> {
    type Response = R;

    fn into_reply(self) -> Self {
        self
    }
}

/// The rest of a request's work, which ends in its answer, if it has one.
pub(super) type Completion = BoxFuture<'static, Result<Option<Body>, Refusal>>;

/// The part of a request's work that must be done before the next request's begins.
type Start = BoxFuture<'static, Completion>;

type Handler = Box<dyn Fn(Context, Bytes) -> Result<Start, Refusal> + Send + Sync>;

pub(crate) struct Api {
    pub(super) key: ApiKey,
    pub(super) name: String,
    pub(super) versions: RangeInclusive<i16>,
    pub(super) rule: Rule,
    pub(super) pipelined: bool,
    pub(super) handler: Handler,
}

impl Api {
    pub(crate) fn new<Request, Answer>(
        key: ApiKey,
        versions: RangeInclusive<i16>,
        rule: Rule,
        handler: impl Fn(Context, Request) -> Answer + Send + Sync + 'static,
    ) -> Self
    where
        Request: Decodable,
        Answer: Future<Output: IntoReply> + Send + 'static,
    {
        let handler: Handler = Box::new(move |cx, mut body| {
            let version = cx.version;
            let request = Request::decode(&mut body, version).map_err(|why| Refusal::Malformed(why.to_string()))?;
            Ok(handler(cx, request).map(move |answer| complete(answer.into_reply(), version).boxed()).boxed())
        });
        Self { key, name: format!("{key:?}"), versions, rule, pipelined: false, handler }
    }

    /// Lets a request start while earlier ones of this kind are still completing.
    pub(crate) fn pipelined(self) -> Self {
        Self { pipelined: true, ..self }
    }
}

async fn complete<R: Encodable + 'static>(mut reply: Reply<R>, version: i16) -> Result<Option<Body>, Refusal> {
    loop {
        match reply {
            Reply::Now(response) => return Body::encode(response, version).map(Some),
            Reply::Later(rest) => reply = rest.await,
            Reply::Silent => return Ok(None),
            Reply::Close => return Err(Refusal::Unanswerable),
        }
    }
}

/// Every API that is served, by key.
pub(super) static APIS: LazyLock<BTreeMap<i16, Api>> = LazyLock::new(|| {
    let areas = [
        super::versions::apis(),
        super::admin::apis(),
        crate::partitions::apis(),
        crate::groups::apis(),
        crate::security::apis(),
    ];
    areas.into_iter().flatten().map(|api| (api.key as i16, api)).collect()
});

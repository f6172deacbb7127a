//! The errors that handlers put in their answers.

use kafka_protocol::ResponseError;
use kafka_protocol::protocol::StrBytes;

use crate::api::text;

pub(crate) type KafkaResult<T> = Result<T, ResponseError>;

pub(crate) fn code<T>(answer: &KafkaResult<T>) -> i16 {
    answer.as_ref().err().map_or(0, ResponseError::code)
}

/// Why one item of a request failed, where the answer has room for a message.
#[derive(Clone, Debug)]
pub(crate) struct ItemError {
    pub(crate) error: ResponseError,
    pub(crate) message: StrBytes,
}

pub(crate) type ItemResult<T> = Result<T, ItemError>;

impl ItemError {
    pub(crate) fn new(error: ResponseError, message: impl ToString) -> Self {
        Self { error, message: text(message) }
    }

    pub(crate) fn unknown_topic() -> Self {
        Self::new(ResponseError::UnknownTopicOrPartition, "the topic does not exist")
    }
}

/// The error code and message of a response.
pub(crate) fn status<T>(outcome: &ItemResult<T>) -> (i16, Option<StrBytes>) {
    outcome.as_ref().err().map_or((0, None), |failure| (failure.error.code(), Some(failure.message.clone())))
}

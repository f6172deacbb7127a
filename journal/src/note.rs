//! What the journal keeps only for people. A reader shows a note as it is, so a later release may add kinds freely.

use serde::{Deserialize, Serialize};

use crate::ids::{LogId, TopicId};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Note {
    /// Its `kind` in `log --json`, in camel case.
    pub kind: String,
    pub subject: Subject,
    /// The rest of a sentence that starts with the subject's name.
    pub text: String,
    pub fields: Vec<(String, NoteValue)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Subject {
    /// The broker that made the note.
    Author,
    Cluster,
    Topic(TopicId),
    Log(LogId),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum NoteValue {
    Text(String),
    Number(i64),
}

impl Note {
    pub fn new(kind: &str, text: impl Into<String>) -> Self {
        Self { kind: kind.to_owned(), subject: Subject::Author, text: text.into(), fields: Vec::new() }
    }

    #[must_use]
    pub fn about(self, subject: impl Into<Subject>) -> Self {
        Self { subject: subject.into(), ..self }
    }

    #[must_use]
    pub fn with(mut self, name: &str, value: impl Into<NoteValue>) -> Self {
        self.fields.push((name.to_owned(), value.into()));
        self
    }
}

impl From<LogId> for Subject {
    fn from(log: LogId) -> Self {
        Self::Log(log)
    }
}

impl From<TopicId> for Subject {
    fn from(topic: TopicId) -> Self {
        Self::Topic(topic)
    }
}

impl From<String> for NoteValue {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl From<i64> for NoteValue {
    fn from(number: i64) -> Self {
        Self::Number(number)
    }
}

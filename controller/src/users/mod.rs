//! KafkaUser, and the credentials and ACLs that come from it.

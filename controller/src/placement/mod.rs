//! Which broker leads each partition.

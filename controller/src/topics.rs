//! What the journal must record to agree with the catalog.

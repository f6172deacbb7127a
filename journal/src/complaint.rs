//! Keeps a failure that is retried from filling the process's log.

/// The trouble that was last logged. `K` tells one trouble from another: its text, or `()` if any failure counts as the
/// same trouble until there is a success.
#[derive(Debug, Default)]
pub struct Complaint<K = String>(Option<K>);

impl<K: PartialEq> Complaint<K> {
    /// Whether to log `trouble`. If so, it is taken to have been logged.
    #[must_use]
    pub fn is_new(&mut self, trouble: K) -> bool {
        self.0.replace(trouble) != self.0
    }

    /// Call it after a success. Returns whether there had been trouble.
    pub fn withdraw(&mut self) -> bool {
        self.0.take().is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn trouble_is_logged_again_only_after_a_success_or_other_trouble() {
        let mut complaint = Complaint::default();
        assert_eq!(["full", "full", "gone", "full"].map(|why| complaint.is_new(why)), [true, false, true, true]);
        assert_eq!([complaint.withdraw(), complaint.withdraw()], [true, false]);
        assert!(complaint.is_new("full"));
    }
}

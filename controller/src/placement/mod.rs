//! Which broker leads each partition.
//!
//! Brokers end within one partition of each other, both in the cluster and in each topic, and as few partitions as
//! possible leave a live leader. A topic of n partitions gives each of b brokers ⌊n/b⌋, so the only choice is who
//! gets its n mod b *extras*. `extras` makes that choice; this file turns it into moves.

mod extras;
#[cfg(test)]
mod tests;

use tenure_journal::ids::{NodeId, PartitionIndex};

use self::extras::Extras;

/// One partition that gets a new leader.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Move {
    /// The topic's position in the argument of [`place`].
    pub topic: usize,
    pub partition: PartitionIndex,
    pub to: NodeId,
    /// Why it is taken from a live leader. `None` if it had none.
    pub balance: Option<Balance>,
}

/// The balance that a partition leaves a live leader for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Balance {
    /// Its topic could have been balanced without this move, but not the cluster.
    Cluster,
    /// Its topic cannot be balanced with fewer moves.
    Topic,
}

/// The moves that balance `topics` over `brokers`, in order of topic and partition.
///
/// Each topic lists the present leader of each of its partitions. One that has no leader among `brokers` is free to
/// place. With no brokers, nothing moves. The order of `brokers` makes no difference.
pub fn place(brokers: &[NodeId], topics: &[Vec<Option<NodeId>>]) -> Vec<Move> {
    let mut brokers = brokers.to_vec();
    brokers.sort_unstable();
    brokers.dedup();
    if brokers.is_empty() {
        return Vec::new();
    }

    let mut extras = Extras::new(brokers.len(), topics.len());
    for leaders in topics {
        let share = leaders.len() / brokers.len();
        extras.add_topic(leaders.len() % brokers.len(), count(&brokers, leaders).iter().map(|&held| held > share));
    }
    extras.settle();

    let mut moves = Vec::new();
    for (topic, leaders) in topics.iter().enumerate() {
        move_topic(&brokers, topic, leaders, &extras, &mut moves);
    }
    moves
}

fn position(brokers: &[NodeId], leader: Option<NodeId>) -> Option<usize> {
    brokers.binary_search(&leader?).ok()
}

/// How many of these partitions each broker leads.
fn count(brokers: &[NodeId], leaders: &[Option<NodeId>]) -> Vec<usize> {
    let mut held = vec![0; brokers.len()];
    for broker in leaders.iter().filter_map(|&leader| position(brokers, leader)) {
        held[broker] += 1;
    }
    held
}

fn move_topic(brokers: &[NodeId], topic: usize, leaders: &[Option<NodeId>], extras: &Extras, moves: &mut Vec<Move>) {
    let share = leaders.len() / brokers.len();
    let quota = |broker| share + usize::from(extras.has(broker, topic));
    let held = count(brokers, leaders);

    // Whoever has the fewest of the topic receives first, which deals a new topic round the brokers in turn.
    let mut vacancies: Vec<(usize, usize)> =
        (0..brokers.len()).flat_map(|broker| (held[broker]..quota(broker)).map(move |level| (level, broker))).collect();
    if vacancies.is_empty() {
        return;
    }
    vacancies.sort_unstable();

    // More brokers may hold an extra than the topic has extras. Any further one that is taken is for the cluster.
    let holders = held.iter().filter(|&&held| held > share).count();
    let mut surplus = holders.saturating_sub(leaders.len() % brokers.len());
    let mut seen = vec![0; brokers.len()];
    let leaving = (0..).map(PartitionIndex).zip(leaders).filter_map(|(partition, &leader)| {
        let Some(broker) = position(brokers, leader) else { return Some((partition, None)) };
        seen[broker] += 1;
        if seen[broker] <= quota(broker) {
            None
        } else if seen[broker] > share + 1 {
            Some((partition, Some(Balance::Topic)))
        } else if surplus > 0 {
            surplus -= 1;
            Some((partition, Some(Balance::Topic)))
        } else {
            Some((partition, Some(Balance::Cluster)))
        }
    });
    moves.extend(leaving.zip(vacancies).map(|((partition, balance), (_, to))| Move {
        topic,
        partition,
        to: brokers[to],
        balance,
    }));
}

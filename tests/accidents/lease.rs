//! After a total outage, only the Kubernetes Lease knows which volume is the cluster's.

use std::fs;

use super::{assert_stopped, assert_stops, fill};
use crate::harness::{ApiServer, Cluster, files, wait_until};

#[test]
fn an_empty_foreign_stale_or_rewritten_volume_is_noticed_after_a_total_outage() {
    let mut api = ApiServer::start();
    let mut cluster = Cluster::new(1).with_quick_timeouts();
    api.attach(&mut cluster);
    cluster.start_all();
    let orders = cluster.create_topic("orders", 2);
    let early = fill(&orders);
    let [empty, stale, rewritten] = ["empty", "stale", "rewritten"].map(|name| cluster.scratch().join(name));
    fs::create_dir(&empty).unwrap();
    wait_until("every takeover to be journalled", || cluster.every_log_is_open());
    [&stale, &rewritten].into_iter().for_each(|copy| cluster.copy_to(copy));
    cluster.create_topic("later", 1);
    let all = [early.clone(), fill(&orders)].concat();
    let head = format!("{}:", cluster.journal().len());
    wait_until("the Lease to carry the head", || {
        let annotations = api.get("lease/tenure-controller")["metadata"]["annotations"].take();
        annotations["kafka.tenure.dev/journal-head"].as_str().is_some_and(|shown| shown.starts_with(&head))
    });
    cluster[0].kill();

    // Two other histories, each longer than the cluster's.
    let mut other = Cluster::new(1).with_quick_timeouts();
    let foreign = other.data.clone();
    for data in [&foreign, &rewritten] {
        (other.data, other[0].data) = (data.clone(), data.clone());
        while other.journal().len() <= cluster.journal().len() {
            other.start_all();
            other[0].drain();
        }
    }
    for (data, cause) in [
        (&empty, "holds no cluster"),
        (&foreign, "but the Lease is that of cluster"),
        (&stale, "is stale"),
        (&rewritten, "has another history"),
    ] {
        let before = files(data);
        cluster[0].data = data.clone();
        assert_stops(&mut cluster[0], &[cause, "Nothing was changed", "tenure recover --restored"]);
        assert!(files(data) == before, "{} changed", data.display());
    }

    // With the API server away it cannot know, so it makes no cluster, and finds out later.
    api.stop();
    cluster[0].data = empty;
    cluster[0].spawn();
    cluster[0].process().wait_for_output("the Lease cannot be reached");
    api.restart();
    assert!(!cluster[0].is_ready());
    assert_stopped(&mut cluster[0], &["holds no cluster"]);

    cluster[0].data = cluster.data.clone();
    cluster.start_all();
    orders.assert_holds(&all);
    cluster[0].drain();

    (cluster.data, cluster[0].data) = (stale.clone(), stale);
    cluster.tenure(&["recover", "--restored", "--yes"]).success();
    cluster.start_all();
    orders.assert_holds(&early);
    cluster[0].kill();
    cluster.start_all();
}

//! The report, in a real browser that has no network.

use std::fs;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tenure_journal::decision::Cause;

use super::Incident;
use super::script::at;
use crate::harness::{run, tool};

/// Writes the report, and returns what `report.js` saw in it. `KEEP_REPORTS=DIR` keeps a copy to look at.
fn browse(incident: &Incident, name: &str, search: &str, partition: &str) -> Value {
    incident.tenure(&["report", "-o", name]).success();
    let path = incident.scratch.path().join(name);
    let page = fs::read_to_string(&path).unwrap();
    if let Some(folder) = std::env::var_os("KEEP_REPORTS") {
        fs::write(std::path::Path::new(&folder).join(name), &page).unwrap();
    }
    let slide_to = ["12:04:27", "12:04:29.500", "12:04:30.500"].map(at);
    let steps = json!({"search": search, "partition": partition, "clickAt": at("12:04:28"), "slideTo": slide_to});
    fs::write(&path, format!("{page}<script>{}\ndrive({steps});</script>", include_str!("report.js"))).unwrap();
    let mut browser = tool("chromium");
    browser.args([
        "--headless",
        "--no-sandbox",
        "--disable-gpu",
        "--disable-background-networking",
        "--no-proxy-server",
    ]);
    browser.args(["--host-resolver-rules=MAP * ~NOTFOUND", "--window-size=1400,1000", "--dump-dom"]);
    browser.arg(format!("--user-data-dir={}", incident.scratch.path().join("profile").display())).arg(&path);
    let dom = run(&browser).success();
    let (_, rest) = dom.split_once("<body data-seen=\"").expect("the page's script, or the test's, failed");
    let seen: Value =
        serde_json::from_slice(&BASE64_STANDARD.decode(rest.split('"').next().unwrap()).unwrap()).unwrap();
    assert_eq!((&seen["errors"], &seen["images"], &seen["requests"]), (&json!([]), &json!(0), &json!(0)));
    seen
}

#[track_caller]
fn assert_says(shown: &Value, phrases: &[&str]) {
    let text = shown.as_str().unwrap().split_whitespace().collect::<Vec<_>>().join(" ");
    for phrase in phrases {
        assert!(text.contains(phrase), "{phrase:?} is not in {text:?}");
    }
}

#[test]
fn a_click_shows_a_moves_cause_and_the_slider_shows_the_layout() {
    let seen = browse(&Incident::new(), "incident.html", "orders", "orders-1");
    assert_says(
        &seen["text"],
        &[
            "The cluster saw 2 broker deaths, 1 controller change and",
            "3 partitions went to broker-0 and broker-2, unserved for at most 2.8 s.",
            "Nobody applied the 1 decision written out of turn.",
            "</script><img src=x onerror=alert(1)>",
        ],
    );
    assert_says(
        &seen["opening"],
        &["elected controller, epoch 2", "it let the Lease expire", "Unserved for at most 7.1 s"],
    );
    assert_says(&seen["incident"], &["broker-1 dead: silent for 2.8 s, φ 30.4"]);
    assert_says(
        &seen["cause"],
        &[
            "12:04:27.405 broker-1 last seen",
            "suspect: silent for 1.6 s",
            "its leader died",
            "at offset 100",
            "Unserved for at most 2.8 s",
            "Decided by broker-0, controller epoch 1",
        ],
    );
    assert_eq!(seen["colour"], json!([0xd1, 0x24, 0x2f, 0xff]), "an unserved span is red");
    assert_says(&seen["layouts"][0], &["broker-0 alive, controller 3", "broker-1 alive 3"]);
    assert_says(&seen["layouts"][1], &["broker-1 suspect 3", "unserved 3"]);
    assert_says(&seen["layouts"][2], &["broker-1 dead 0"]);
}

#[test]
fn ten_thousand_partitions_make_a_page_of_few_elements_that_finds_any_of_them() {
    let mut incident = Incident::empty(5);
    let script = &mut incident.script;
    let topics = (0..20).map(|number| script.created(&format!("events.{number}"), 500)).collect();
    script.decide(Cause::Catalog, topics);
    script.open(|_| 0);
    script.now = at("12:04:27.405");
    script.falls_silent(1);
    script.open(|_| 0);
    script.now = at("12:05:00");
    script.returns(1);
    script.open(|_| 0);
    let seen = browse(&incident, "large.html", "events.19-496", "events.19-496");
    assert_says(&seen["cause"], &["events.19-496 broker-1 →", "its leader died"]);
    assert_says(&seen["layouts"][1], &["unserved 2,000"]);
    assert!(seen["elements"].as_u64().unwrap() < 1000, "{}", seen["elements"]);
}

//! The page for the post-mortem: one file, which loads nothing else.

mod summary;
mod timeline;

use std::path::Path;

use askama::Template;
use serde_json::json;

use self::summary::Summary;
use self::timeline::Timeline;
use super::{CommandError, History, Outcome, Output, Point};

#[derive(Template)]
#[template(path = "page.html")]
struct Page<'a> {
    summary: &'a Summary,
    /// JSON with no `<` in it, so that no text can end its script element.
    data: String,
    style: &'static str,
    script: &'static str,
}

pub(crate) fn write(history: &History, [since, until]: [Option<&Point>; 2], file: &Path, out: &mut Output) -> Outcome {
    let folder = std::path::absolute(file).ok().and_then(|file| file.parent()?.canonicalize().ok());
    if folder.is_some() && folder == history.folders.journal.canonicalize().ok() {
        return Err(CommandError::Usage(
            "the page must not go into the journal's folder; choose another with -o".into(),
        ));
    }
    if let Some(Point::Sequence(_)) = since {
        // A page that starts after the journal's end would say that nothing went wrong.
        history.state(since, out)?;
    }
    let timeline = Timeline::read(history, history.between(since, until, out)?, &out.zone)?;
    let damage = history.stop().or_else(|| history.check().err().map(|error| error.to_string()));
    let summary = Summary::of(&timeline, damage, &out.zone);
    let unwritable =
        |error: &dyn std::error::Error| CommandError::Usage(format!("cannot write {}: {error}", file.display()));
    let data = serde_json::to_string(&timeline).map_err(|error| unwritable(&error))?.replace('<', "\\u003c");
    let page = Page { summary: &summary, data, style: include_str!("page.css"), script: include_str!("page.js") };
    let html = page.render().map_err(|error| unwritable(&error))?;
    std::fs::write(file, html).map_err(|error| unwritable(&error))?;
    if out.json {
        out.json_line(
            &json!({"file": file.to_string_lossy(), "summary": summary.sentences, "incidents": summary.incidents}),
        );
    } else {
        summary.sentences.iter().for_each(|sentence| out.say(sentence));
        out.headline(format!("Wrote {}.", file.display()));
    }
    Ok(())
}

//! The imports between the top-level modules of one crate.

use std::collections::{BTreeMap, BTreeSet};

use super::paths::{Path, paths};

/// Stands for whatever `lib.rs` or `main.rs` itself defines, which is above every module.
const ROOT: &str = "the crate's root";

pub(super) struct Modules {
    /// For each module, the others that it imports, each with one place where it does.
    imports: BTreeMap<String, BTreeMap<String, String>>,
    /// Every path, with the file that names it.
    pub(super) named: Vec<(String, Path)>,
}

impl Modules {
    /// `files` has each file's path under `src`, and its text.
    pub(super) fn new(files: &[(String, String)]) -> Self {
        let (mut imports, mut named, mut in_root) = (BTreeMap::<_, BTreeMap<_, _>>::new(), Vec::new(), Vec::new());
        for (file, text) in files {
            let module = module_of(file);
            let found = paths(text, &module);
            match module.get(1) {
                Some(top) => _ = imports.insert(top.clone(), BTreeMap::new()),
                None => in_root.extend(found.iter().map(|path| path[usize::from(path[0] == "crate")..].to_vec())),
            }
            named.extend(found.into_iter().map(|path| (file.clone(), path)));
        }
        in_root.retain(|path| imports.contains_key(&path[0]));
        for (file, path) in named.iter().filter(|(_, path)| path[0] == "crate") {
            let Some(from) = module_of(file).into_iter().nth(1) else { continue };
            let re_export = in_root.iter().find(|export| export.last() == path.get(1)).map(|export| &export[0]);
            let to = path.get(1).filter(|name| imports.contains_key(*name)).or(re_export).map_or(ROOT, String::as_str);
            if to != from {
                imports.entry(from).or_default().insert(to.into(), format!("{file} names {}", path.join("::")));
            }
        }
        Self { imports, named }
    }

    /// What breaks the rule that each module has a row, and imports only from the rows after it.
    pub(super) fn against(&self, rows: &[&[&str]]) -> Vec<String> {
        let row = |module: &str| rows.iter().position(|row| row.contains(&module));
        let gone = rows.concat().into_iter().filter(|module| !self.imports.contains_key(*module));
        let mut faults = Vec::from_iter(gone.map(|module| format!("{module} has a row, and does not exist")));
        for (from, imports) in &self.imports {
            if row(from).is_none() {
                faults.push(format!("{from} has no row"));
                continue;
            }
            let upward = imports.iter().filter(|(to, _)| row(to) <= row(from));
            faults.extend(upward.map(|(to, place)| format!("{to} is not below {from}, but {place}")));
        }
        faults
    }

    /// Each import that is part of a circle. The root imports every module.
    pub(super) fn circles(&self) -> Vec<String> {
        let imported =
            |module: &str| self.imports.get(module).into_iter().flatten().map(|(to, _)| to.clone()).collect();
        let mut faults = Vec::new();
        for (from, imports) in &self.imports {
            let circular = imports.iter().filter(|(to, _)| *to == ROOT || reached(to, imported).contains(from));
            faults.extend(circular.map(|(to, place)| format!("{to} leads back to {from}, but {place}")));
        }
        faults
    }
}

fn module_of(file: &str) -> Path {
    let folders = file.trim_end_matches(".rs").trim_end_matches("/mod").split('/');
    let is_root = file == "lib.rs" || file == "main.rs";
    ["crate"].into_iter().chain(folders.filter(|_| !is_root)).map(String::from).collect()
}

/// Everything that `start` leads to, in any number of steps.
pub(super) fn reached(start: &str, next: impl Fn(&str) -> Vec<String>) -> BTreeSet<String> {
    let (mut reached, mut pending) = (BTreeSet::new(), next(start));
    while let Some(name) = pending.pop() {
        if !reached.contains(&name) {
            pending.extend(next(&name));
            reached.insert(name);
        }
    }
    reached
}

#[test]
fn an_import_that_points_up_or_sideways_is_a_fault_and_so_is_a_module_with_no_row() {
    let with = |file: &str, text: &str| {
        let sound = [
            ("lib.rs", "pub use top::Run; struct Own;"),
            ("top.rs", "use crate::{left, right};"),
            ("left/mod.rs", ""),
            ("right.rs", ""),
        ];
        let files = sound.into_iter().chain([(file, text)]).map(|(file, text)| (file.into(), text.into()));
        let modules = Modules::new(&Vec::from_iter(files));
        (modules.against(&[&["top"], &["left", "right"]]), modules.circles().len())
    };
    assert_eq!(with("left/deep.rs", "use super::Item; use crate::left::Other;"), (vec![], 0));
    assert_eq!(with("new.rs", ""), (vec!["new has no row".into()], 0));
    for (text, to, path, in_circles) in [
        ("use super::super::top;", "top", "crate::top", 2),
        ("fn run() { crate::Run::new() }", "top", "crate::Run::new", 2),
        ("use crate::right::Item;", "right", "crate::right::Item", 0),
        ("use crate::Own;", ROOT, "crate::Own", 1),
    ] {
        let fault = format!("{to} is not below left, but left/deep.rs names {path}");
        assert_eq!(with("left/deep.rs", text), (vec![fault], in_circles));
    }
}

//! Finds every path that Rust source names, in a `use` or anywhere else.

use std::iter::Peekable;

use proc_macro2::{Delimiter, Spacing, TokenStream, TokenTree, token_stream};

pub(super) type Path = Vec<String>;
type Tokens = Peekable<token_stream::IntoIter>;

/// `module` is the source's own path. Paths from `self` and `super` are given from `crate`.
pub(super) fn paths(source: &str, module: &[String]) -> Vec<Path> {
    scan(source.parse().unwrap(), module)
}

fn scan(stream: TokenStream, module: &[String]) -> Vec<Path> {
    let (mut tokens, mut found) = (stream.into_iter().peekable(), Vec::new());
    while let Some(token) = tokens.next() {
        match token {
            TokenTree::Ident(word) if word == "mod" => {
                if let (Some(name), Some(TokenTree::Group(body))) = (tokens.next(), tokens.next()) {
                    found.extend(scan(body.stream(), &[module, &[name.to_string()]].concat()));
                }
            }
            TokenTree::Ident(first) => {
                let written = branches(vec![first.to_string()], &mut tokens);
                found.extend(written.into_iter().filter(|path| path.len() > 1).map(|path| absolute(path, module)));
            }
            TokenTree::Group(group) => found.extend(scan(group.stream(), module)),
            // Attributes such as serde's take a path as a string.
            TokenTree::Literal(literal) => {
                let text = literal.to_string();
                if text.starts_with("\"crate::") || text.starts_with("\"super::") {
                    found.extend(paths(text.trim_matches('"'), module));
                }
            }
            TokenTree::Punct(_) => {}
        }
    }
    found
}

/// The whole paths that begin with `path`: one, or one for each member of a `{…}` group.
fn branches(path: Path, tokens: &mut Tokens) -> Vec<Path> {
    let is_separator =
        |token: &_| matches!(token, TokenTree::Punct(it) if it.as_char() == ':' && it.spacing() == Spacing::Joint);
    if tokens.next_if(is_separator).is_none() {
        return vec![path];
    }
    tokens.next();
    continuations(path, tokens)
}

fn continuations(path: Path, tokens: &mut Tokens) -> Vec<Path> {
    match tokens.next() {
        Some(TokenTree::Group(group)) if group.delimiter() == Delimiter::Brace => {
            let (mut members, mut found) = (group.stream().into_iter().peekable(), Vec::new());
            while members.peek().is_some() {
                found.extend(continuations(path.clone(), &mut members));
                members.find(|token| token.to_string() == ",");
            }
            found
        }
        Some(TokenTree::Punct(turbofish)) if turbofish.as_char() == '<' => vec![path],
        Some(segment) => branches([path, vec![segment.to_string()]].concat(), tokens),
        None => vec![path],
    }
}

fn absolute(written: Path, module: &[String]) -> Path {
    let mut path = if matches!(&*written[0], "self" | "super") { module.to_vec() } else { Vec::new() };
    for segment in written {
        match &*segment {
            "super" => drop(path.pop()),
            "self" => {}
            _ => path.push(segment),
        }
    }
    path
}

#[test]
fn a_path_is_seen_however_it_is_written_and_not_in_a_comment() {
    let source = r#"
        use crate::{a, b::{self, C as D}, e::*};
        use super::{sibling, super::f};
        /// [`crate::documented`]
        #[serde(with = "crate::g")]
        fn run(_: Vec<crate::h::I>) { println!("{}", crate::j::<crate::k>()); } // crate::commented
        mod tests { use super::super::super::l; use super::own; }
    "#;
    let found = paths(source, &["crate", "api", "fetch"].map(String::from));
    assert_eq!(
        Vec::from_iter(found.iter().map(|path| path[1..].join("::"))),
        ["a", "b", "b::C", "e::*", "api::sibling", "f", "g", "h::I", "j", "k", "l", "api::fetch::own"]
    );
}

//! Logins, ACLs and the requests that change them, with real clients.
#![cfg(test)]

mod admin;
mod issuer;
mod logins;
mod operator;
mod pki;
mod rules;
mod site;

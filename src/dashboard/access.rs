//! Who may see what.
//!
//! The token is the guard. It is never in a cookie, since a browser sends those to every port of a host. Besides, a
//! request must not come from another site's page, or by a name that such a site could have pointed at us.

use std::fs;
use std::io::{self, Read, Write};
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::Path;

use axum::extract::Query;
use axum::http::uri::Authority;
use axum::http::{HeaderMap, Uri, header};
use serde::Deserialize;
use subtle::ConstantTimeEq;

use crate::sources::lines::decoded;
use crate::store::secrets::create_secret;
use crate::store::{cannot, host_name};
use crate::work::path::shown;

const LONGEST_TOKEN: usize = 1024;

pub struct Token(String);

impl Token {
    pub fn random() -> Self {
        Self(format!("{:032x}", rand::random::<u128>()))
    }

    /// Reads the token in a file, making one if there is none.
    pub fn load(path: &Path) -> io::Result<Self> {
        if !path.exists() {
            create_secret(path, "metrics token", |file| writeln!(file, "{}", Self::random().0))
                .map_err(cannot("create", path))?;
        }
        let mut text = String::new();
        let read = |file| decoded(file).take(4 * LONGEST_TOKEN as u64).read_to_string(&mut text);
        fs::File::open(path).and_then(read).map_err(cannot("read the metrics token", path))?;
        let token = text.trim();
        if !(1..=LONGEST_TOKEN).contains(&token.len()) || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(io::Error::other(format!(
                "{} is not a token, which is one word of up to {LONGEST_TOKEN} ASCII characters; remove the file to have one made",
                shown(path)
            )));
        }
        Ok(Self(token.into()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    fn is(&self, given: &str) -> bool {
        self.0.as_bytes().ct_eq(given.as_bytes()).into()
    }
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Denial {
    #[error("This needs the token. Open the whole URL that the dashboard printed.")]
    NoToken,
    #[error("The dashboard does not answer to this host name, or to another site's page.")]
    Foreign,
}

pub struct Access {
    pub token: Token,
    /// It opens only `/metrics`.
    metrics_token: Option<Token>,
    address: SocketAddr,
    /// What we may be called, besides an address.
    names: Vec<String>,
}

#[derive(Deserialize)]
struct TokenInQuery {
    token: String,
}

impl Access {
    /// `given_name` is the host that the user asked to listen on.
    pub fn new(address: SocketAddr, given_name: &str, metrics_token: Option<Token>) -> Self {
        let mut names = vec!["localhost".into(), given_name.into()];
        if !address.ip().is_loopback() {
            names.push(host_name());
        }
        Self { token: Token::random(), metrics_token, address, names }
    }

    pub fn url(&self) -> String {
        let mut address = self.address;
        if address.ip().is_unspecified() {
            address.set_ip(Ipv4Addr::LOCALHOST.into());
        }
        format!("http://{address}/?token={}", self.token.0)
    }

    pub fn check(&self, uri: &Uri, headers: &HeaderMap) -> Result<(), Denial> {
        let text_of = |name| headers.get(name).map(|value| str::from_utf8(value.as_bytes()).unwrap_or_default());
        let bearer = text_of(header::AUTHORIZATION).and_then(|value| value.split_once(' '));
        // Prometheus sends a byte order mark on, if its file has one.
        let bearer = bearer.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        let bearer = bearer.map_or("", |(_, token)| token.trim_start_matches([' ', '\u{feff}']));
        if uri.path() == "/metrics" && self.metrics_token.as_ref().is_some_and(|token| token.is(bearer)) {
            return Ok(());
        }
        let is_in_query = Query::<TokenInQuery>::try_from_uri(uri).is_ok_and(|query| self.token.is(&query.token));
        if !is_in_query && !self.token.is(bearer) {
            return Err(Denial::NoToken);
        }
        let host = text_of(header::HOST).unwrap_or_default();
        let is_our_page = |origin: &str| origin.split_once("://").is_some_and(|(_, origin)| origin == host);
        if self.answers_to(host) && text_of(header::ORIGIN).is_none_or(is_our_page) {
            Ok(())
        } else {
            Err(Denial::Foreign)
        }
    }

    /// On any port, since a tunnel may have changed that.
    fn answers_to(&self, host: &str) -> bool {
        host.parse::<Authority>().is_ok_and(|authority| {
            let name = authority.host();
            name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
                || self.names.iter().any(|ours| ours.eq_ignore_ascii_case(name))
        })
    }
}

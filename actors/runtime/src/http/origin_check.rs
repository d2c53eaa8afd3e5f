//! Keeps web pages away from a port that asks for no password: cross-site request forgery, and DNS rebinding.
//!
//! A page from elsewhere can make a browser send requests here, and they name that page's origin. A page can also have
//! its own host name resolve to this machine, and then they name that host.

use std::net::IpAddr;

use hyper::header::{HOST, HeaderValue, ORIGIN};
use hyper::http::request::Parts;
use hyper::http::uri::Authority;
use hyper::{Method, StatusCode};

use super::Config;

#[derive(Debug, thiserror::Error)]
pub(super) enum Refusal {
    #[error("a request must name one host, as HOST or HOST:PORT")]
    MalformedHost,
    #[error("the host name {0:?} is not known here; add it to the setting {key}", key = Config::HOSTS)]
    UnknownHost(String),
    #[error("requests from other web origins are refused")]
    OtherOrigin,
}

impl Refusal {
    pub fn status(&self) -> StatusCode {
        match self {
            Self::MalformedHost => StatusCode::BAD_REQUEST,
            Self::UnknownHost(_) | Self::OtherOrigin => StatusCode::FORBIDDEN,
        }
    }
}

/// Gives the host and port that an acceptable request was addressed to, if it names any.
pub(super) fn admit(head: &Parts, known_hosts: &[String]) -> Result<Option<Authority>, Refusal> {
    let authority = authority_of(head)?;
    if let Some(host) = authority.as_ref().map(Authority::host).filter(|host| !is_known(host, known_hosts)) {
        return Err(Refusal::UnknownHost(host.to_owned()));
    }
    let is_own = |origin: &HeaderValue| {
        let origin = origin.to_str().ok().and_then(|origin| origin.split_once("://"));
        origin.zip(authority.as_ref()).is_some_and(|((_, origin), authority)| authority == origin)
    };
    if head.headers.get_all(ORIGIN).iter().all(is_own) && !is_fetched_by_another_site(head) {
        Ok(authority)
    } else {
        Err(Refusal::OtherOrigin)
    }
}

fn authority_of(head: &Parts) -> Result<Option<Authority>, Refusal> {
    let mut hosts = head.headers.get_all(HOST).iter();
    let authority = match (head.uri.authority(), hosts.next(), hosts.next()) {
        (_, _, Some(_)) => return Err(Refusal::MalformedHost),
        (Some(authority), ..) => authority.clone(),
        (None, Some(host), _) => Authority::try_from(host.as_bytes()).map_err(|_| Refusal::MalformedHost)?,
        (None, None, _) => return Ok(None),
    };
    let is_plain = !authority.host().is_empty()
        && !authority.as_str().contains('@')
        && (authority == authority.host() || authority.port().is_some());
    if is_plain { Ok(Some(authority)) } else { Err(Refusal::MalformedHost) }
}

fn is_known(host: &str, known_hosts: &[String]) -> bool {
    let host = host.to_ascii_lowercase();
    let matches = |known: String| known.strip_prefix('*').map_or(known == host, |suffix| host.ends_with(suffix));
    !host.contains('.')
        || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
        || known_hosts.iter().any(|known| matches(known.to_ascii_lowercase()))
}

/// A browser names no origin when it fetches an image or a script, but says this much. Following a link is allowed.
fn is_fetched_by_another_site(head: &Parts) -> bool {
    let is_foreign = head.headers.get("sec-fetch-site").is_some_and(|site| site != "same-origin" && site != "none");
    let is_link = head.method == Method::GET && head.headers.get("sec-fetch-dest").is_some_and(|to| to == "document");
    is_foreign && !is_link
}

//! SASL's DIGEST-MD5 (RFC 2831), by which a token's holder and a server show each other that they know its password.
//!
//! The server sends a [`Challenge`], the client [responds](respond), and the server ends with its own proof. The RFC's
//! ciphers are old and slow, so Howdah offers AES-GCM beside them. Stock clients pass over it.

mod directives;
mod layer;
#[cfg(test)]
mod tests;

use base64::prelude::{BASE64_STANDARD, Engine};
use howdah_protocol::hdfs::{DataEncryptionKey, Token};
use md5::{Digest, Md5};

use crate::layer::Layer;
use crate::token::not_ours;
use crate::{Denied, Protection, are_equal};
use directives::Directives;
pub use layer::Cipher;
use layer::End;

pub const MECHANISM: &str = "DIGEST-MD5";
/// Begins the nonce of a server that has AES-GCM. The list of ciphers could be cut on its way, but the nonce is hashed.
const OWN_NONCE: &str = "howdah-";
const NONCE_COUNT: &str = "00000001";

/// What a client shows.
pub struct Password {
    pub user: String,
    secret: String,
}

impl Password {
    pub fn of_token(token: &Token) -> Self {
        Self { user: BASE64_STANDARD.encode(&token.identifier), secret: BASE64_STANDARD.encode(&token.password) }
    }

    pub fn of_key(DataEncryptionKey { key_id, pool, nonce, key, .. }: &DataEncryptionKey) -> Self {
        Self { user: format!("{key_id} {pool} {}", BASE64_STANDARD.encode(nonce)), secret: BASE64_STANDARD.encode(key) }
    }
}

/// How a handshake has ended.
pub struct Agreement {
    pub protection: Protection,
    /// Under privacy.
    pub cipher: Option<Cipher>,
    pub layer: Option<Layer>,
}

fn qop(protection: Protection) -> &'static str {
    ["auth", "auth-int", "auth-conf"][protection as usize]
}

fn protection_of(name: &str) -> Option<Protection> {
    Protection::ALL.into_iter().find(|it| qop(*it) == name.trim())
}

/// What both ends hash.
struct Terms<'a> {
    realm: &'a str,
    nonce: &'a str,
    client_nonce: &'a str,
    uri: &'a str,
    /// Java repeats its user here, for a DataNode. It is hashed, and gives no rights.
    acts_for: Option<&'a str>,
    protection: Protection,
    cipher: Option<Cipher>,
}

impl Terms<'_> {
    /// The client's proof, the server's, and what follows for this end.
    fn settle(&self, Password { user, secret }: &Password, end: End) -> (String, String, Agreement) {
        let Self { realm, nonce, client_nonce, uri, acts_for, protection, cipher } = *self;
        let acts_for = acts_for.map(|name| format!(":{name}")).unwrap_or_default();
        let first = Md5::digest(format!("{user}:{realm}:{secret}"));
        let session =
            Md5::new().chain_update(first).chain_update(format!(":{nonce}:{client_nonce}{acts_for}")).finalize();
        let body = if protection == Protection::Authentication { String::new() } else { format!(":{:032}", 0) };
        let proof = |method: &str| {
            let (request, qop) = (Md5::digest(format!("{method}:{uri}{body}")), qop(protection));
            format!("{:x}", Md5::digest(format!("{session:x}:{nonce}:{NONCE_COUNT}:{client_nonce}:{qop}:{request:x}")))
        };
        let layer = (protection != Protection::Authentication).then(|| layer::derive(&session, cipher, end));
        (proof("AUTHENTICATE"), format!("rspauth={}", proof("")), Agreement { protection, cipher, layer })
    }
}

/// The server's first message.
#[derive(Clone)]
pub struct Challenge {
    realm: String,
    nonce: String,
    /// Privacy is taken even if it is not among them.
    offered: Vec<Protection>,
    ciphers: Vec<Cipher>,
}

impl Challenge {
    pub fn new(realm: &str, random: [u8; 24], offered: &[Protection], ciphers: &[Cipher]) -> Self {
        let nonce =
            if ciphers.contains(&Cipher::AesGcm) { OWN_NONCE } else { "" }.to_owned() + &BASE64_STANDARD.encode(random);
        Self { realm: realm.into(), nonce, offered: offered.into(), ciphers: ciphers.into() }
    }

    pub fn parse(bytes: &[u8]) -> Result<Self, Denied> {
        let given = Directives::parse(bytes)?;
        Ok(Self {
            realm: given.get("realm").unwrap_or_default().into(),
            nonce: given.need("nonce")?.into(),
            offered: given.get("qop").unwrap_or("auth").split(',').filter_map(protection_of).collect(),
            ciphers: given.get("cipher").unwrap_or_default().split(',').filter_map(Cipher::named).collect(),
        })
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let Self { realm, nonce, offered, ciphers } = self;
        let qops = Vec::from_iter(offered.iter().copied().map(qop)).join(",");
        let ciphers = Vec::from_iter(ciphers.iter().map(|cipher| cipher.name())).join(",");
        format!(r#"realm="{realm}",nonce="{nonce}",qop="{qops}",charset=utf-8,cipher="{ciphers}",algorithm=md5-sess"#)
            .into()
    }

    pub fn is_howdahs(&self) -> bool {
        self.nonce.starts_with(OWN_NONCE)
    }

    /// The same, with privacy among the levels that it names.
    pub fn naming_privacy(&self) -> Self {
        let named = |level: &Protection| *level == Protection::Privacy || self.offered.contains(level);
        Self { offered: Protection::ALL.into_iter().filter(named).collect(), ..self.clone() }
    }

    /// The same, with none but its weakest level.
    pub fn naming_the_weakest(&self) -> Self {
        Self { offered: self.offered.iter().copied().min().into_iter().collect(), ..self.clone() }
    }

    /// Gives the server's last message too.
    pub fn verify(&self, response: &Response, password: &[u8]) -> Result<(Vec<u8>, Agreement), Denied> {
        let given = &response.directives;
        let protection = protection_of(given.get("qop").unwrap_or("auth"));
        let protection = protection.filter(|it| *it == Protection::Privacy || self.offered.contains(it));
        let protection = protection.ok_or_else(|| Protection::none_shared(&self.offered))?;
        let cipher = given.get("cipher").and_then(Cipher::named).filter(|it| self.ciphers.contains(it));
        let cipher =
            (protection == Protection::Privacy).then(|| cipher.ok_or("that cipher was not offered")).transpose()?;
        // The nonce that is hashed is the server's own, so no response is good a second time.
        let (client_nonce, uri) = (given.need("cnonce")?, given.need("digest-uri")?);
        let terms = Terms {
            realm: &self.realm,
            nonce: &self.nonce,
            client_nonce,
            uri,
            acts_for: given.get("authzid"),
            protection,
            cipher,
        };
        let password = Password { user: response.user.clone(), secret: BASE64_STANDARD.encode(password) };
        let (expected, own, agreement) = terms.settle(&password, End::Server);
        let is_right = are_equal(expected.as_bytes(), given.need("response")?.as_bytes());
        is_right.then(|| (own.into(), agreement)).ok_or_else(not_ours)
    }
}

/// The client's message, as the server reads it.
pub struct Response {
    pub user: String,
    directives: Directives,
}

impl Response {
    pub fn parse(bytes: &[u8]) -> Result<Self, Denied> {
        let directives = Directives::parse(bytes)?;
        Ok(Self { user: directives.need("username")?.into(), directives })
    }

    /// Of a token.
    pub fn identifier(&self) -> Result<Vec<u8>, Denied> {
        BASE64_STANDARD.decode(&self.user).map_err(|_| not_ours())
    }
}

/// A client that waits for the server's proof.
pub struct Responded {
    expected: String,
    agreement: Agreement,
}

/// Takes the strongest protection that is offered and `accepted`, and with Howdah's servers privacy.
pub fn respond(
    challenge: &Challenge,
    password: &Password,
    uri: &str,
    accepted: &[Protection],
    random: [u8; 24],
) -> Result<(Vec<u8>, Responded), Denied> {
    let shared = challenge.offered.iter().copied().filter(|it| accepted.contains(it)).max();
    let protection = if challenge.is_howdahs() { Some(Protection::Privacy) } else { shared };
    let protection = protection.ok_or_else(|| Protection::none_shared(&challenge.offered))?;
    let ciphers = challenge.ciphers.iter().copied().chain(challenge.is_howdahs().then_some(Cipher::AesGcm));
    let best = || ciphers.max().ok_or("the server offers no cipher that Howdah has");
    let cipher = (protection == Protection::Privacy).then(best).transpose()?;
    let (Challenge { realm, nonce, .. }, client_nonce) = (challenge, &BASE64_STANDARD.encode(random));
    let (own, expected, agreement) =
        Terms { realm, nonce, client_nonce, uri, acts_for: None, protection, cipher }.settle(password, End::Client);
    let quoted = [("username", &*password.user), ("realm", realm), ("nonce", nonce), ("cnonce", client_nonce)];
    let quoted = quoted.into_iter().chain([("digest-uri", uri)]).chain(cipher.map(|it| ("cipher", it.name())));
    let quoted = String::from_iter(quoted.map(|(name, value)| format!(",{name}={}", directives::quote(value))));
    let response = format!("charset=utf-8,nc={NONCE_COUNT},response={own},qop={}{quoted}", qop(protection));
    Ok((response.into(), Responded { expected, agreement }))
}

impl Responded {
    pub fn finish(self, proof: &[u8]) -> Result<Agreement, Denied> {
        let is_right = are_equal(self.expected.as_bytes(), proof);
        is_right.then_some(self.agreement).ok_or_else(|| "the server does not know the token's password".into())
    }
}

//! Users' tokens, in the forms that stock clients know. A token is an identifier that states its [`Claims`], and a
//! password that only the secret's holders can work out from it.
//!
//! ```text
//! HDFS's identifier    0, user, renewer, real user, issued, max date, id, key id, and Howdah's own: the scope
//! HBase's identifier   4 bytes of length, and a TokenIdentifier
//! a token              identifier, password, kind and service, each behind its length
//! a token file         "HDTS", 0, a count, so many aliases with their tokens, and a count of secrets
//! ```

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use bytes::Bytes;
use howdah_protocol::Scope;
use howdah_protocol::hbase::TokenIdentifier;
pub use howdah_protocol::hdfs::{Claims, Token};
use prost::Message;

use crate::writable::{Reader, put_bytes, put_number};
use crate::{Denied, Secret, are_equal};

pub const HDFS_KIND: &str = "HDFS_DELEGATION_TOKEN";
pub const WEBHDFS_KIND: &str = "WEBHDFS delegation";
pub const SWEBHDFS_KIND: &str = "SWEBHDFS delegation";
pub const HBASE_KIND: &str = "HBASE_AUTH_TOKEN";

const KEY_PURPOSE: &str = "tokens";
/// Each day's tokens have a key of their own.
const KEY_MILLIS: u64 = 24 * 3600 * 1000;
const FILE_MAGIC: &[u8] = b"HDTS";

pub fn not_ours() -> Denied {
    "the token is not one of this cluster's: it has been altered, or was made with another secret".into()
}

fn key_id(claims: &Claims) -> u32 {
    (claims.issued / KEY_MILLIS) as u32
}

impl Secret {
    pub fn token(&self, claims: &Claims) -> Token {
        let mut identifier = vec![0];
        [&claims.user, &claims.renewer, &claims.real_user].iter().for_each(|name| put_bytes(name, &mut identifier));
        for number in [claims.issued, claims.max_date, claims.id.into(), key_id(claims).into(), claims.scope as u64] {
            put_number(number as i64, &mut identifier);
        }
        self.sign(claims, identifier, HDFS_KIND)
    }

    /// It is good for the tables alone, whatever the scope of the claims.
    pub fn hbase_token(&self, claims: &Claims) -> Token {
        let message = TokenIdentifier {
            kind: 0,
            user: claims.user.clone(),
            key_id: key_id(claims) as i32,
            issued: Some(claims.issued),
            expiry: Some(claims.max_date),
            sequence: Some(claims.id.into()),
        };
        let identifier = [&(message.encoded_len() as u32).to_be_bytes()[..], &message.encode_to_vec()].concat();
        self.sign(claims, identifier, HBASE_KIND)
    }

    fn sign(&self, claims: &Claims, identifier: Vec<u8>, kind: &str) -> Token {
        let password = self.password(KEY_PURPOSE, key_id(claims), &identifier);
        Token { identifier: identifier.into(), password, kind: kind.into(), service: String::new() }
    }

    /// What an identifier claims, and the password that would prove it.
    pub fn expected_password(&self, identifier: &[u8]) -> Result<(Claims, Bytes), Denied> {
        let claims = parse_identifier(identifier).ok_or_else(not_ours)?;
        let password = self.password(KEY_PURPOSE, key_id(&claims), identifier);
        Ok((claims, password))
    }

    /// It may have expired, or been revoked.
    pub fn verify(&self, token: &Token) -> Result<Claims, Denied> {
        let (claims, password) = self.expected_password(&token.identifier)?;
        are_equal(&password, &token.password).then_some(claims).ok_or_else(not_ours)
    }
}

/// Of either form, and of Apache's servers too. No user's name is empty, so only HBase's form begins with two zeros.
pub fn parse_identifier(identifier: &[u8]) -> Option<Claims> {
    if let [0, 0, _, _, message @ ..] = identifier {
        let it = TokenIdentifier::decode(message).ok()?;
        let (id, issued, max_date) = (it.sequence().try_into().ok()?, it.issued(), it.expiry());
        return Some(Claims { id, user: it.user, scope: Scope::Tables.into(), issued, max_date, ..Claims::default() });
    }
    let mut reader = Reader(identifier.strip_prefix(&[0])?);
    let (user, renewer, real_user) = (reader.text()?, reader.text()?, reader.text()?);
    let (issued, max_date, id, _key_id) =
        (reader.number()?, reader.number()?, reader.number()?, reader.number::<i32>()?);
    let scope = reader.number().unwrap_or(Scope::Files.into());
    Some(Claims { id, user, scope, issued, max_date, renewer, real_user })
}

fn put_token(token: &Token, out: &mut Vec<u8>) {
    let fields = [&token.identifier[..], &token.password, token.kind.as_bytes(), token.service.as_bytes()];
    fields.iter().for_each(|field| put_bytes(field, out));
}

fn take_token(reader: &mut Reader<'_>) -> Option<Token> {
    let [identifier, password] = [reader.bytes()?, reader.bytes()?].map(Bytes::copy_from_slice);
    Some(Token { identifier, password, kind: reader.text()?, service: reader.text()? })
}

/// As a URL, a header or a cookie carries it.
pub fn to_text(token: &Token) -> String {
    let mut bytes = Vec::new();
    put_token(token, &mut bytes);
    BASE64_URL_SAFE_NO_PAD.encode(bytes)
}

pub fn from_text(text: &str) -> Result<Token, Denied> {
    let bytes = BASE64_URL_SAFE_NO_PAD.decode(text.trim().trim_end_matches('=')).unwrap_or_default();
    take_token(&mut Reader(&bytes)).ok_or_else(|| "the token is malformed, or cut short".into())
}

pub fn to_file(tokens: &[Token]) -> Vec<u8> {
    let mut file = [FILE_MAGIC, &[0]].concat();
    put_number(tokens.len() as i64, &mut file);
    for token in tokens {
        // Spark and MapReduce ask for no further token where they find one under its service's name.
        put_bytes(&token.service, &mut file);
        put_token(token, &mut file);
    }
    file.push(0);
    file
}

/// The other form of a token file, which `hadoop dtutil` can write.
#[derive(Message)]
struct ProtobufFile {
    #[prost(message, repeated, tag = 1)]
    entries: Vec<ProtobufEntry>,
}

#[derive(Message)]
struct ProtobufEntry {
    #[prost(message, optional, tag = 2)]
    token: Option<Token>,
}

pub fn from_file(file: &[u8]) -> Option<Vec<Token>> {
    match file.strip_prefix(FILE_MAGIC)? {
        [0, rest @ ..] => {
            let reader = &mut Reader(rest);
            (0..reader.number::<u32>()?).map(|_| reader.bytes().and_then(|_alias| take_token(reader))).collect()
        }
        [1, rest @ ..] => Some(
            ProtobufFile::decode_length_delimited(rest).ok()?.entries.into_iter().filter_map(|it| it.token).collect(),
        ),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn claims(scope: Scope) -> Claims {
        let (issued, max_date) = (1_767_225_600_000, 1_767_312_000_000);
        Claims { id: 300, user: "ada".into(), scope: scope.into(), issued, max_date, ..Claims::default() }
    }

    #[test]
    fn no_bit_of_a_token_can_be_changed_and_no_other_secret_takes_it() {
        let [secret, other] = [[b'a'; 32], [b'b'; 32]].map(|bytes| Secret::parse(&bytes).unwrap());
        let full = claims(Scope::Everything);
        for (token, scope) in [(secret.token(&full), Scope::Everything), (secret.hbase_token(&full), Scope::Tables)] {
            assert_eq!((secret.verify(&token), other.verify(&token)), (Ok(claims(scope)), Err(not_ours())));
            let whole = [&token.identifier[..], &token.password].concat();
            for bit in 0..8 * whole.len() {
                let mut identifier = whole.clone();
                identifier[bit / 8] ^= 1 << (bit % 8);
                let password = identifier.split_off(token.identifier.len()).into();
                let altered = Token { identifier: identifier.into(), password, ..token.clone() };
                assert_eq!(secret.verify(&altered), Err(not_ours()));
            }
        }
    }

    #[test]
    fn a_token_comes_back_from_its_text_and_its_file() {
        let token = Secret::parse(&[b'a'; 32]).unwrap().token(&claims(Scope::Files));
        let file = to_file(&[token.clone(), token.clone()]);
        assert_eq!(from_text(&(to_text(&token) + "\r\n")), Ok(token.clone()));
        assert_eq!(from_file(&file), Some(vec![token; 2]));
        assert!((0..file.len() - 1).all(|length| from_file(&file[..length]).is_none()));
    }
}

//! What is read before anybody is known: tokens, their files, the messages of DIGEST-MD5, and principals.

use bytes::BytesMut;
use howdah_protocol::Scope;
use howdah_protocol::hdfs::block_token_identifier::Mode;
use howdah_protocol::hdfs::{Claims, PoolBlock};
use howdah_security::digest::{self, Challenge, Cipher, Password, Response};
use howdah_security::{BlockAccess, NameRules, Protection, Secret, token};

const CIPHERS: [&[Cipher]; 3] = [&[Cipher::AesGcm], &[Cipher::TripleDes], &[Cipher::Rc4]];

fn secret() -> Secret {
    Secret::parse(&[b's'; 32]).unwrap()
}

fn claims() -> Claims {
    Claims { id: 7, user: "ada".into(), scope: Scope::Everything.into(), max_date: 1 << 41, ..Claims::default() }
}

pub fn token(input: &[u8]) -> bool {
    let (secret, text) = (secret(), String::from_utf8_lossy(input));
    let tokens = token::from_file(input).or(token::from_text(&text).ok().map(|token| vec![token]));
    tokens.iter().flatten().for_each(|token| drop(secret.verify(token)));
    let others = [
        secret.expected_password(input).is_ok(),
        secret.expected_block_password(input, 0).is_ok(),
        secret.expected_encryption_key(&text, 0).is_ok(),
    ];
    tokens.is_some() || others.contains(&true)
}

pub fn sample_tokens() -> Vec<Vec<u8>> {
    let (secret, access) = (secret(), BlockAccess { user: "ada", obtained_with: 7, mode: Mode::Read });
    let tokens =
        [secret.token(&claims()), secret.hbase_token(&claims()), secret.block_token(&PoolBlock::default(), access, 0)];
    let key_name = Password::of_key(&secret.encryption_key("pool", 7, [1; 8], 0)).user;
    let identifiers = tokens.iter().map(|token| token.identifier.to_vec());
    identifiers.chain([token::to_file(&tokens), token::to_text(&tokens[0]).into(), key_name.into()]).collect()
}

fn challenge(ciphers: &[Cipher]) -> Challenge {
    Challenge::new("default", [1; 24], &Protection::ALL, ciphers)
}

fn respond(challenge: &Challenge, protection: Protection) -> Option<Vec<u8>> {
    let password = Password::of_token(&secret().token(&claims()));
    digest::respond(challenge, &password, "/default", &[protection], [2; 24]).ok().map(|(response, _)| response)
}

/// The input is taken as a challenge, as a response, and as a wrapped message under each cipher.
pub fn sasl(input: &[u8]) -> bool {
    let password = secret().token(&claims()).password;
    let verify =
        |challenge: &Challenge, response: &[u8]| challenge.verify(&Response::parse(response).ok()?, &password).ok();
    let mut is_understood = Challenge::parse(input).is_ok_and(|it| respond(&it, Protection::Privacy).is_some());
    for challenge in CIPHERS.map(challenge) {
        is_understood |= verify(&challenge, input).is_some();
        for protection in [Protection::Integrity, Protection::Privacy] {
            let (_, agreement) = verify(&challenge, &respond(&challenge, protection).unwrap()).unwrap();
            drop(agreement.layer.unwrap().receiving.unwrap(BytesMut::from(input)));
        }
    }
    is_understood
}

pub fn sample_sasl() -> Vec<Vec<u8>> {
    CIPHERS.map(challenge).iter().flat_map(|it| [it.to_bytes(), respond(it, Protection::Privacy).unwrap()]).collect()
}

/// Rules, and after a zero byte a principal.
pub fn principal(input: &[u8]) -> bool {
    let text = String::from_utf8_lossy(input);
    let (rules, principal) = text.split_once('\0').unwrap_or(("DEFAULT", &text));
    NameRules::parse(rules, "HOME").is_ok_and(|rules| rules.user_of(principal).is_ok())
}

pub fn sample_principals() -> Vec<Vec<u8>> {
    vec![b"ada@HOME".into(), b"RULE:[2:$1@$0](nn@.*)s/(.)n@.*/hdfs$1/g/L DEFAULT\0nn/host@OTHER".into()]
}

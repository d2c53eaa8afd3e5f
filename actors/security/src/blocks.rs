//! Block tokens, and the keys by which a transfer is encrypted. Both come from the block key of the hour.

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use howdah_protocol::hdfs::block_token_identifier::Mode;
use howdah_protocol::hdfs::{BlockKeys, BlockTokenIdentifier, DataEncryptionKey, PoolBlock, Token, block_keys};
use prost::Message;

use crate::token::not_ours;
use crate::writable::Reader;
use crate::{Denied, Secret, are_equal};

const KIND: &str = "HDFS_BLOCK_TOKEN";
const KEY_PURPOSE: &str = "blocks";
/// Ten hours, as in Hadoop: how long a key is the current one, and how long what it has signed lasts.
const PERIOD_MILLIS: u64 = 10 * 3600 * 1000;

/// Who is to do what with a block.
#[derive(Clone, Copy)]
pub struct BlockAccess<'a> {
    pub user: &'a str,
    /// The id of the user's own token, or 0.
    pub obtained_with: u32,
    pub mode: Mode,
}

/// A period to sign, one for what was signed last to run out, and one for a late update of Apache's DataNodes.
fn end_of_key(id: u32) -> u64 {
    (u64::from(id) + 3) * PERIOD_MILLIS
}

/// A key that has leaked must not be good for ever. The next one is taken too, since clocks differ.
fn is_in_use(id: u32, now: u64) -> bool {
    id <= Secret::block_key_id(now) + 1 && now < end_of_key(id)
}

impl Secret {
    pub fn block_key_id(now: u64) -> u32 {
        (now / PERIOD_MILLIS) as u32
    }

    pub fn block_token(&self, block: &PoolBlock, access: BlockAccess<'_>, now: u64) -> Token {
        let claims = BlockTokenIdentifier {
            expiry: now + PERIOD_MILLIS,
            key_id: Self::block_key_id(now),
            user: access.user.into(),
            pool: block.pool.clone(),
            block_id: block.id,
            modes: vec![access.mode.into()],
            obtained_with: Some(access.obtained_with),
        };
        let identifier = claims.encode_to_vec();
        let password = self.password(KEY_PURPOSE, claims.key_id, &identifier);
        Token { identifier: identifier.into(), password, kind: KIND.into(), service: String::new() }
    }

    /// What a block token's identifier claims, and the password that would prove it.
    pub fn expected_block_password(
        &self,
        identifier: &[u8],
        now: u64,
    ) -> Result<(BlockTokenIdentifier, Bytes), Denied> {
        let claims = parse_block_identifier(identifier).ok_or("the block token is missing or malformed")?;
        if claims.expiry <= now || !is_in_use(claims.key_id, now) {
            return Err("the block token has expired".into());
        }
        let password = self.password(KEY_PURPOSE, claims.key_id, identifier);
        Ok((claims, password))
    }

    /// Gives the id of the token that it was obtained with.
    pub fn check_block_token(&self, token: &Token, block: &PoolBlock, mode: Mode, now: u64) -> Result<u32, Denied> {
        let (claims, password) = self.expected_block_password(&token.identifier, now)?;
        if !are_equal(&password, &token.password) {
            Err(not_ours())
        } else if (&claims.pool, claims.block_id) != (&block.pool, block.id) {
            Err("the block token is that of another block".into())
        } else if !claims.modes.contains(&mode.into()) {
            Err(Denied(format!("the block token does not allow {}", mode.as_str_name())))
        } else {
            Ok(claims.obtained_with())
        }
    }

    /// Its nonce ends with the id of the user's own token, so that a DataNode can tell when that is revoked.
    pub fn encryption_key(&self, pool: &str, obtained_with: u32, random: [u8; 8], now: u64) -> DataEncryptionKey {
        let (key_id, nonce) = (Self::block_key_id(now), [&random[..], &obtained_with.to_be_bytes()].concat());
        let key = self.password(KEY_PURPOSE, key_id, &nonce);
        DataEncryptionKey { key_id, pool: pool.into(), nonce: nonce.into(), key, expiry: now + PERIOD_MILLIS }
    }

    /// For the name under which SASL is given such a key: the id in its nonce, and the key.
    pub fn expected_encryption_key(&self, name: &str, now: u64) -> Result<(u32, Bytes), Denied> {
        let malformed = || Denied::from("the name of the encryption key is malformed");
        let [key_id, _pool, nonce] = name.split(' ').collect::<Vec<_>>()[..] else { return Err(malformed()) };
        let (key_id, nonce) = key_id.parse().ok().zip(BASE64_STANDARD.decode(nonce).ok()).ok_or_else(malformed)?;
        // Of any length, a block token's identifier would pass for a nonce, and its password for the key.
        let obtained_with = match nonce.get(8..) {
            // Made by Apache's DataNode.
            Some([]) => 0,
            id => u32::from_be_bytes(id.and_then(|id| id.try_into().ok()).ok_or_else(malformed)?),
        };
        if !is_in_use(key_id, now) {
            return Err("the encryption key has expired".into());
        }
        Ok((obtained_with, self.password(KEY_PURPOSE, key_id, &nonce)))
    }

    /// For Apache's DataNodes, which do not have the secret.
    pub fn block_keys(&self, now: u64) -> BlockKeys {
        let secret = |id| Bytes::copy_from_slice(self.key(KEY_PURPOSE, id).as_ref());
        let key = |id| block_keys::Key { id, expiry: end_of_key(id), secret: Some(secret(id)) };
        let current = Self::block_key_id(now);
        BlockKeys {
            tokens_enabled: true,
            update_interval: PERIOD_MILLIS,
            token_lifetime: PERIOD_MILLIS,
            current: key(current),
            all: (current.saturating_sub(2)..=current + 1).map(key).collect(),
        }
    }
}

/// Apache's DataNodes write the older form, whose first byte is never that of a protobuf field.
pub fn parse_block_identifier(identifier: &[u8]) -> Option<BlockTokenIdentifier> {
    if identifier.first()?.cast_signed() > 0 {
        return BlockTokenIdentifier::decode(identifier).ok();
    }
    let reader = &mut Reader(identifier);
    let (expiry, key_id, user, pool) = (reader.number()?, reader.number()?, reader.string()?, reader.string()?);
    let block_id = reader.number::<i64>()?.cast_unsigned();
    let modes = (0..reader.number::<u8>()?).map(|_| Some(Mode::from_str_name(&reader.text()?)? as i32));
    let modes = modes.collect::<Option<_>>()?;
    Some(BlockTokenIdentifier { expiry, key_id, user, pool, block_id, modes, obtained_with: None })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::digest::Password;

    const NOW: u64 = 1_767_225_600_000;

    #[test]
    fn a_block_token_is_good_for_one_block_one_mode_and_ten_hours() {
        let [secret, other] = [[b'a'; 32], [b'b'; 32]].map(|bytes| Secret::parse(&bytes).unwrap());
        let block = |pool: &str, id| PoolBlock { pool: pool.into(), id, ..PoolBlock::default() };
        let access = BlockAccess { user: "ada", obtained_with: 0, mode: Mode::Read };
        let token = secret.block_token(&block("p", 1), access, NOW);
        let check = |secret: &Secret, block, mode, now| secret.check_block_token(&token, &block, mode, now).map(drop);
        assert_eq!(check(&secret, block("p", 1), Mode::Read, NOW + PERIOD_MILLIS - 1), Ok(()));
        for (outcome, cause) in [
            (check(&secret, block("p", 1), Mode::Read, NOW + PERIOD_MILLIS), "has expired"),
            (check(&secret, block("p", 2), Mode::Read, NOW), "of another block"),
            (check(&secret, block("q", 1), Mode::Read, NOW), "of another block"),
            (check(&secret, block("p", 1), Mode::Write, NOW), "does not allow WRITE"),
            (check(&other, block("p", 1), Mode::Read, NOW), "not one of this cluster's"),
        ] {
            assert!(outcome.as_ref().is_err_and(|denied| denied.0.contains(cause)), "{outcome:?}");
        }
    }

    #[test]
    fn an_encryption_key_names_its_token_and_ends_with_its_block_key() {
        let secret = Secret::parse(&[b'a'; 32]).unwrap();
        let key = secret.encryption_key("p", 7, [1; 8], NOW);
        let expected = |key: &DataEncryptionKey, now| secret.expected_encryption_key(&Password::of_key(key).user, now);
        assert_eq!(expected(&key, key.expiry), Ok((7, key.key.clone())));
        assert_eq!(expected(&key, NOW + 3 * PERIOD_MILLIS), Err("the encryption key has expired".into()));
        let long = DataEncryptionKey { nonce: vec![0; 40].into(), ..key };
        assert_eq!(expected(&long, NOW), Err("the name of the encryption key is malformed".into()));
    }
}

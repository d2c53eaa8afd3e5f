//! The cluster's own certificate authority. Its key comes from the secret, so every server is the same authority.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use howdah_protocol::hdfs::{Claims, Credentials};
use p256::pkcs8::EncodePrivateKey;
use rcgen::{
    BasicConstraints, Certificate, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer,
    KeyPair, KeyUsagePurpose, SanType, date_time_ymd,
};
use ring::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};

use crate::token::parse_identifier;
use crate::{Denied, Secret};

/// It guards nothing, since a trust store has no secret. Java insists on one.
pub const TRUST_STORE_PASSWORD: &str = "howdah";
/// A client's certificate has a token's identifier behind this, as its one name.
const CLAIMS_SCHEME: &str = "howdah:";

pub struct Authority {
    issuer: Issuer<'static, KeyPair>,
    /// In DER.
    pub certificate: Vec<u8>,
}

/// In DER.
pub struct ServerCertificate {
    pub certificate: Vec<u8>,
    pub key: Vec<u8>,
}

fn failure(error: impl std::fmt::Display) -> Denied {
    Denied(format!("cannot make a certificate: {error}"))
}

fn named(name: &str) -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, name);
    (params.not_before, params.not_after) = (date_time_ymd(2025, 1, 1), date_time_ymd(2125, 1, 1));
    params
}

impl Authority {
    pub fn of(secret: &Secret) -> Result<Self, Denied> {
        // One number in four billion is no key of the curve.
        let key = (0..).find_map(|id| p256::SecretKey::from_slice(secret.key("authority", id).as_ref()).ok());
        let encoded = key.expect("the search has no end").to_pkcs8_der().map_err(failure)?;
        let key = KeyPair::try_from(encoded.as_bytes()).map_err(failure)?;
        // Trust stores go by names, and may have those of several clusters.
        let mut params = named(&format!("Howdah {}", BASE64_URL_SAFE_NO_PAD.encode(&key.public_key_raw()[1..7])));
        (params.is_ca, params.key_usages) =
            (IsCa::Ca(BasicConstraints::Constrained(0)), vec![KeyUsagePurpose::KeyCertSign]);
        let certificate = params.self_signed(&key).map_err(failure)?.der().to_vec();
        Ok(Self { issuer: Issuer::new(params, key), certificate })
    }

    /// For these host names and IP addresses. Some systems refuse one that lasts much over a year.
    pub fn server_certificate(&self, hosts: Vec<String>, now: u64) -> Result<ServerCertificate, Denied> {
        let (mut params, day) = (named("Howdah server"), std::time::Duration::from_secs(24 * 3600));
        let now = date_time_ymd(1970, 1, 1) + std::time::Duration::from_millis(now);
        (params.not_before, params.not_after) = (now - 2 * day, now + 360 * day);
        params.subject_alt_names = CertificateParams::new(hosts).map_err(failure)?.subject_alt_names;
        let (certificate, key) = self.sign(params, ExtendedKeyUsagePurpose::ServerAuth)?;
        Ok(ServerCertificate { certificate: certificate.der().to_vec(), key: key.serialize_der() })
    }

    fn sign(
        &self,
        mut params: CertificateParams,
        purpose: ExtendedKeyUsagePurpose,
    ) -> Result<(Certificate, KeyPair), Denied> {
        (params.key_usages, params.extended_key_usages) = (vec![KeyUsagePurpose::DigitalSignature], vec![purpose]);
        (params.is_ca, params.use_authority_key_identifier_extension) = (IsCa::ExplicitNoCa, true);
        let key = KeyPair::generate().map_err(failure)?;
        Ok((params.signed_by(&key, &self.issuer).map_err(failure)?, key))
    }
}

impl Secret {
    /// All the forms in which clients can show these claims. The certificate ends when they do, whatever its own dates.
    pub fn credentials(&self, claims: &Claims) -> Result<Credentials, Denied> {
        let (authority, token, mut params) = (Authority::of(self)?, self.token(claims), named(&claims.user));
        let name = format!("{CLAIMS_SCHEME}{}", BASE64_URL_SAFE_NO_PAD.encode(&token.identifier));
        params.subject_alt_names = vec![SanType::URI(name.try_into().map_err(failure)?)];
        let (certificate, key) = authority.sign(params, ExtendedKeyUsagePurpose::ClientAuth)?;
        Ok(Credentials {
            claims: claims.clone(),
            token,
            hbase_token: self.hbase_token(claims),
            authority: authority.certificate.into(),
            client_certificate: certificate.pem() + &key.serialize_pem(),
        })
    }
}

/// From the name in a client's certificate, whose signature the caller has checked.
pub fn claims_in(name: &str) -> Option<Claims> {
    parse_identifier(&BASE64_URL_SAFE_NO_PAD.decode(name.strip_prefix(CLAIMS_SCHEME)?).ok()?)
}

pub fn to_pem(certificate: &[u8]) -> String {
    pem::encode_config(
        &pem::Pem::new("CERTIFICATE", certificate),
        pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF),
    )
}

/// The certificates of a PEM file, in DER.
pub fn from_pem(text: &[u8]) -> Result<Vec<Vec<u8>>, String> {
    let blocks = pem::parse_many(text).map_err(|error| error.to_string())?;
    let found = Vec::from_iter(blocks.into_iter().filter(|it| it.tag() == "CERTIFICATE").map(pem::Pem::into_contents));
    if found.is_empty() { Err("it has no certificate in PEM".into()) } else { Ok(found) }
}

/// In Java's JKS, since Hadoop reads no PEM.
pub fn to_trust_store(certificates: &[Vec<u8>]) -> Vec<u8> {
    const MAGIC_AND_VERSION: u64 = 0xFEED_FEED_0000_0002;
    const TRUSTED_ENTRY: u32 = 2;
    let text = |text: &str| [&(text.len() as u16).to_be_bytes(), text.as_bytes()].concat();
    let mut store = [&MAGIC_AND_VERSION.to_be_bytes()[..], &(certificates.len() as u32).to_be_bytes()].concat();
    for (number, certificate) in certificates.iter().enumerate() {
        let (alias, date, length) = (text(&format!("howdah-{number}")), [0; 8], certificate.len() as u32);
        store.extend(
            [&TRUSTED_ENTRY.to_be_bytes()[..], &alias, &date, &text("X.509"), &length.to_be_bytes(), certificate]
                .concat(),
        );
    }
    let password = Vec::from_iter(TRUST_STORE_PASSWORD.encode_utf16().flat_map(u16::to_be_bytes));
    let checksum = digest(&SHA1_FOR_LEGACY_USE_ONLY, &[&password[..], b"Mighty Aphrodite", &store].concat());
    [&store, checksum.as_ref()].concat()
}

//! TLS, on the same port as what is plain: its first byte begins no other protocol's greeting.
//!
//! The certificate is the operator's, or else one that the cluster's authority makes for the address that the client
//! came by. A client may show a certificate of that authority in the place of a token.

use std::collections::BTreeMap;
use std::io;
use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use howdah_protocol::RemoteError;
use howdah_protocol::hdfs::Claims;
use howdah_security::certificates::{self, Authority};
use parking_lot::Mutex;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::WebPkiClientVerifier;
use rustls::time_provider::TimeProvider;
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};
use tokio_rustls::{TlsAcceptor, TlsConnector};

use super::guard::Shared;
use super::stream::{unbuffered, unread};
use super::{Caller, Guard};
use crate::Stream;
use crate::log_throttle::LogThrottle;

const HANDSHAKE_RECORD: u8 = 0x16;
/// How often the operator's files are read again, and the cluster's own certificates made anew.
const RELOAD_PERIOD: Duration = Duration::from_secs(1);
const RENEWAL_PERIOD: Duration = Duration::from_secs(24 * 3600);
/// All of 127.0.0.0/8 leads to a server that listens on every address.
const MAX_ADDRESSES: usize = 64;

#[derive(Default)]
pub(super) struct Acceptor {
    /// By the server's address, or under `None` the operator's. Each with when it is out of date.
    configs: Mutex<BTreeMap<Option<IpAddr>, Loaded>>,
    failures: LogThrottle,
}

#[derive(Clone)]
struct Loaded {
    config: Arc<ServerConfig>,
    until: Instant,
    /// What the operator's files held.
    source: [Vec<u8>; 2],
}

/// A connection that has had its chance to begin with TLS.
pub struct Opened {
    pub stream: Stream,
    pub is_tls: bool,
    /// Of the client's certificate.
    pub certified: Option<Certified>,
}

#[derive(Clone)]
pub struct Certified(Claims);

fn split(tls: impl AsyncRead + AsyncWrite + Send + Sync + 'static, [local, peer]: [std::net::SocketAddr; 2]) -> Stream {
    let (reader, writer) = tokio::io::split(tls);
    Stream { reader: Box::new(reader), writer: unbuffered(writer), local, peer }
}

impl Guard {
    pub async fn open(&self, mut stream: Stream) -> io::Result<Opened> {
        let first = stream.reader.read_u8().await?;
        let stream = unread(&[first], stream);
        if first != HANDSHAKE_RECORD {
            return Ok(Opened { stream, is_tls: false, certified: None });
        }
        let Stream { reader, writer, local, peer } = stream;
        let config = self.shared.tls.config(&self.shared, local.ip()).await?;
        let tls = TlsAcceptor::from(config).accept(tokio::io::join(reader, writer)).await?;
        let claims_of = |certificate| {
            webpki::EndEntityCert::try_from(certificate).ok()?.valid_uri_names().find_map(certificates::claims_in)
        };
        let certified = tls.get_ref().1.peer_certificates().and_then(<[_]>::first).and_then(claims_of).map(Certified);
        Ok(Opened { stream: split(tls, [local, peer]), is_tls: true, certified })
    }

    pub async fn admit_certified(&self, Certified(claims): Certified) -> Result<Caller, RemoteError> {
        self.admit(claims).await
    }

    /// What clients have to trust, in DER. With the operator's certificate, that is the last of its chain.
    pub async fn authority(&self) -> io::Result<Vec<u8>> {
        let Some(files) = &self.shared.config.certificate else { return Ok(Authority::of(self.secret())?.certificate) };
        let [chain, _] = read(&self.shared, files).await?;
        Ok(certificates::from_pem(&chain).map_err(io::Error::other)?.pop().unwrap_or_default())
    }
}

async fn read(shared: &Shared, files: &[PathBuf; 2]) -> io::Result<[Vec<u8>; 2]> {
    let (disk, [chain, key]) = (shared.env.disk(), files.clone());
    shared.env.blocking(move || Ok([disk.read(&chain)?, disk.read(&key)?])).await
}

impl Acceptor {
    pub async fn check_files(&self, shared: &Shared) -> Result<(), String> {
        let Some([chain, key]) = &shared.config.certificate else { return Ok(()) };
        let loaded = self.config(shared, IpAddr::from([0; 4])).await.map(drop);
        loaded.map_err(|error| {
            format!("cannot use the certificate {} with the key {}: {error}", chain.display(), key.display())
        })
    }

    async fn config(&self, shared: &Shared, address: IpAddr) -> io::Result<Arc<ServerConfig>> {
        let (key, now) = (shared.config.certificate.is_none().then_some(address), shared.env.now());
        let former = self.configs.lock().get(&key).cloned();
        let loaded = match (former, &shared.config.certificate) {
            (Some(former), _) if now < former.until => return Ok(former.config),
            (_, None) => {
                Loaded { config: own_config(shared, address)?, until: now + RENEWAL_PERIOD, source: Default::default() }
            }
            (None, Some(files)) => operators_config(shared, read(shared, files).await?)?,
            (Some(former), Some(files)) => {
                let kept = Loaded { until: now + RELOAD_PERIOD, ..former };
                match read(shared, files).await {
                    Ok(source) if source == kept.source => kept,
                    // One of the two files may have been replaced, and the other not yet.
                    source => source.and_then(|source| operators_config(shared, source)).unwrap_or_else(|error| {
                        self.failures.warn(&shared.env, format_args!("the former certificate stays in use: {error}"));
                        kept
                    }),
                }
            }
        };
        let mut configs = self.configs.lock();
        if configs.len() >= MAX_ADDRESSES {
            configs.clear();
        }
        let config = loaded.config.clone();
        configs.insert(key, loaded);
        Ok(config)
    }
}

fn own_config(shared: &Shared, address: IpAddr) -> io::Result<Arc<ServerConfig>> {
    let (authority, hosts) =
        (Authority::of(&shared.secret)?, [&shared.config.hosts[..], &[address.to_string()]].concat());
    let own = authority.server_certificate(hosts, shared.env.wall_millis())?;
    server_config(authority, vec![own.certificate.into()], PrivateKeyDer::Pkcs8(own.key.into()))
}

fn operators_config(shared: &Shared, source: [Vec<u8>; 2]) -> io::Result<Loaded> {
    let chain = certificates::from_pem(&source[0]).map_err(io::Error::other)?.into_iter().map(CertificateDer::from);
    let key = PrivateKeyDer::from_pem_slice(&source[1])
        .map_err(|_| io::Error::other("it has no key in PEM without a password"))?;
    let config = server_config(Authority::of(&shared.secret)?, chain.collect(), key)?;
    Ok(Loaded { config, until: shared.env.now() + RELOAD_PERIOD, source })
}

#[allow(deprecated, reason = "its successor has post-quantum key exchange, but a large C library to build")]
fn default_provider() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

fn roots(certificates: Vec<Vec<u8>>) -> RootCertStore {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates.into_iter().map(CertificateDer::from));
    roots
}

fn server_config(
    authority: Authority,
    chain: Vec<CertificateDer<'static>>,
    key: PrivateKeyDer<'static>,
) -> io::Result<Arc<ServerConfig>> {
    let provider = Arc::new(default_provider());
    let clients =
        WebPkiClientVerifier::builder_with_provider(roots(vec![authority.certificate]).into(), provider.clone());
    let clients = clients.allow_unauthenticated().build().map_err(io::Error::other)?;
    let builder = ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let config = builder.and_then(|it| it.with_client_cert_verifier(clients).with_single_cert(chain, key));
    config.map(Arc::new).map_err(io::Error::other)
}

/// The caller's clock, which may be a simulated one.
#[derive(Debug)]
struct Now(u64);

impl TimeProvider for Now {
    fn current_time(&self) -> Option<UnixTime> {
        Some(UnixTime::since_unix_epoch(Duration::from_millis(self.0)))
    }
}

/// A client's end. `trusted` is in PEM, and so is the client's own certificate with its key, if it shows one.
pub async fn connect_tls(
    stream: Stream,
    host: &str,
    trusted: &[u8],
    own: Option<&[u8]>,
    wall_millis: u64,
) -> io::Result<Stream> {
    let builder = ClientConfig::builder_with_details(default_provider().into(), Arc::new(Now(wall_millis)));
    let builder = builder.with_safe_default_protocol_versions();
    let roots = roots(certificates::from_pem(trusted).map_err(io::Error::other)?);
    let builder = builder.map_err(io::Error::other)?.with_root_certificates(roots);
    let config = match own {
        None => builder.with_no_client_auth(),
        Some(own) => {
            let certificate = CertificateDer::from_pem_slice(own).map_err(io::Error::other)?;
            let key = PrivateKeyDer::from_pem_slice(own).map_err(io::Error::other)?;
            builder.with_client_auth_cert(vec![certificate], key).map_err(io::Error::other)?
        }
    };
    let name = ServerName::try_from(host.trim_matches(['[', ']']).to_owned()).map_err(io::Error::other)?;
    let Stream { reader, writer, local, peer } = stream;
    Ok(split(TlsConnector::from(Arc::new(config)).connect(name, tokio::io::join(reader, writer)).await?, [local, peer]))
}

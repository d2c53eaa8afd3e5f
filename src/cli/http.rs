//! Requests to the HTTP port of a Howdah process.

#![expect(clippy::disallowed_methods, reason = "the command line is no role")]

use std::path::Path;

use howdah::client_conf::{AUTHORITY_FILE, CERTIFICATE_FILE, CREDENTIALS_VARIABLE};
use howdah_runtime::Stream;
use howdah_runtime::security::{HOW_TO_GET_IN, connect_tls};
use http_body_util::BodyExt;
use hyper::{Method, Request, Uri, header};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;

use crate::Outcome;

const USUAL_URL: &str = "http://127.0.0.1:9870";

#[derive(clap::Args)]
pub struct HttpFlag {
    /// The process's HTTP port [default: $HOWDAH_HTTP, or http://127.0.0.1:9870]
    #[arg(long, global = true, value_name = "http://HOST:PORT")]
    http: Option<String>,
}

impl HttpFlag {
    /// The text of the answer. With any status but success, that is the error.
    pub async fn ask(&self, method: Method, path: &str, body: String) -> Outcome<String> {
        let url = self.http.clone().or_else(|| std::env::var("HOWDAH_HTTP").ok()).unwrap_or(USUAL_URL.into());
        let uri = url
            .parse::<Uri>()
            .ok()
            .filter(|uri| uri.port().is_some() && uri.scheme_str().is_none_or(|it| ["http", "https"].contains(&it)));
        let address = uri.as_ref().and_then(Uri::authority).ok_or(format!("{url:?} is not http://HOST:PORT"))?.as_str();
        let stream = TcpStream::connect(address).await.map_err(|error| {
            format!(
                "no cluster answers at {url}: {error}. Start one with `howdah up`, or name its HTTP port with --http"
            )
        })?;
        let (local, peer, (reader, writer)) = (stream.local_addr()?, stream.peer_addr()?, stream.into_split());
        let mut stream = Stream { reader: Box::new(reader), writer: Box::new(writer), local, peer };
        // Under Kerberos the port may take both, and only TLS carries a certificate.
        let directory = std::env::var(CREDENTIALS_VARIABLE);
        if url.starts_with("https:") || directory.is_ok() {
            let directory = directory.map_err(|_| format!("{url} needs credentials: {HOW_TO_GET_IN}"))?;
            let [trusted, own] =
                [AUTHORITY_FILE, CERTIFICATE_FILE].map(|it| std::fs::read(Path::new(&directory).join(it)));
            let trusted = trusted.map_err(|error| format!("cannot read {directory}/{AUTHORITY_FILE}: {error}"))?;
            let host = uri.as_ref().and_then(Uri::host).unwrap_or_default();
            let connecting = connect_tls(
                stream,
                host,
                &trusted,
                own.as_deref().ok(),
                jiff::Timestamp::now().as_millisecond() as u64,
            );
            stream = connecting.await.map_err(|error| format!("{url} is not the cluster of {directory}: {error}"))?;
        }
        let stream = tokio::io::join(stream.reader, stream.writer);
        let request = Request::builder().method(method).uri(path).header(header::HOST, address).body(body)?;
        let exchange = async {
            let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
            tokio::spawn(connection);
            let response = sender.send_request(request).await?;
            Ok::<_, hyper::Error>((response.status(), response.collect().await?.to_bytes()))
        };
        let (status, text) = exchange.await.map_err(|error| format!("{url} is not Howdah's HTTP port: {error}"))?;
        let text = String::from_utf8_lossy(&text);
        if status.is_success() { Ok(text.into()) } else { Err(text.trim_end().into()) }
    }
}

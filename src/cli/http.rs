//! Requests to the HTTP port of a Howdah process.

#![expect(clippy::disallowed_methods, reason = "the command line is no role")]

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
            .filter(|uri| uri.port().is_some() && uri.scheme_str().is_none_or(|it| it == "http"));
        let address = uri.as_ref().and_then(Uri::authority).ok_or(format!("{url:?} is not http://HOST:PORT"))?.as_str();
        let stream = TcpStream::connect(address).await.map_err(|error| {
            format!(
                "no cluster answers at {url}: {error}. Start one with `howdah up`, or name its HTTP port with --http"
            )
        })?;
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

//! One request: its parameters, its body, the form that its answer may take, and how it fails.

use std::fmt::Display;
use std::str::FromStr;
use std::sync::Arc;

use bytes::Bytes;
use howdah_protocol::hbase::exception;
use howdah_runtime::budget::Overload;
use howdah_runtime::http::{BodyError, Request, Response, StatusCode, header};
use howdah_table_client::{Admin, Error, ErrorKind, Table};

use super::Service;
use super::row_spec::unescape;
use crate::tables::{ReadError, ReplyMemory, Tables};

/// Parameters that ask for nothing: Hadoop's simple identity, and what scripts add to get past caches.
const IDLE_PARAMETERS: [&str; 2] = ["user.name", "_"];
/// Those that have gone into finding the caller, in any case.
const CALLER_PARAMETERS: [&str; 2] = ["delegation", "doas"];

pub type Reply = Result<Response, Refusal>;

#[derive(Debug)]
pub struct Refusal {
    status: StatusCode,
    cause: String,
}

impl Refusal {
    pub fn new(status: StatusCode, cause: impl Display) -> Self {
        Self { status, cause: cause.to_string() }
    }

    pub fn bad(cause: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, cause)
    }

    pub fn not_found(cause: impl Display) -> Self {
        Self::new(StatusCode::NOT_FOUND, cause)
    }
}

impl From<Refusal> for Response {
    fn from(Refusal { status, cause }: Refusal) -> Self {
        Self::text(status, cause)
    }
}

impl From<String> for Refusal {
    fn from(cause: String) -> Self {
        Self::bad(cause)
    }
}

impl From<BodyError> for Refusal {
    fn from(error: BodyError) -> Self {
        Self::new(error.status(), error)
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        let status = match error.kind() {
            _ if error.exception() == Some(exception::NO_SUCH_FAMILY) => StatusCode::NOT_FOUND,
            ErrorKind::TableNotFound | ErrorKind::NamespaceNotFound => StatusCode::NOT_FOUND,
            ErrorKind::TableExists | ErrorKind::TableNotDisabled => StatusCode::CONFLICT,
            ErrorKind::NamespaceExists | ErrorKind::PermissionDenied => StatusCode::FORBIDDEN,
            ErrorKind::InvalidInput => StatusCode::BAD_REQUEST,
            ErrorKind::SnapshotExpired => StatusCode::GONE,
            _ => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self::new(status, error)
    }
}

impl From<ReadError> for Refusal {
    fn from(error: ReadError) -> Self {
        match error {
            ReadError::Table(error) => error.into(),
            ReadError::TooLarge(cause) => Self::bad(cause),
            ReadError::Overload(overload @ Overload::TooLarge { .. }) => Self::bad(overload),
            ReadError::Overload(overload) => Self::new(StatusCode::SERVICE_UNAVAILABLE, overload),
        }
    }
}

/// The query. Each parameter is taken by what acts on it, so that [`Self::finish`] can refuse the others.
pub struct Parameters(Vec<(String, Vec<u8>)>);

impl Parameters {
    /// Values are bytes, since row keys are.
    fn parse(query: &str) -> Result<Self, Refusal> {
        let pairs = query.split('&').filter(|pair| !pair.is_empty()).map(|pair| {
            let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
            Ok((String::from_utf8_lossy(&unescape(name)?).into_owned(), unescape(value)?))
        });
        pairs.collect::<Result<_, _>>().map(Self)
    }

    pub fn all(&mut self, name: &str) -> Vec<Vec<u8>> {
        self.0.extract_if(.., |(other, _)| other == name).map(|(_, value)| value).collect()
    }

    pub fn bytes(&mut self, name: &str) -> Option<Vec<u8>> {
        self.all(name).into_iter().next()
    }

    pub fn parsed<T: FromStr<Err: Display>>(&mut self, name: &str) -> Result<Option<T>, Refusal> {
        let text = self.bytes(name).map(|value| String::from_utf8_lossy(&value).to_ascii_lowercase());
        text.map(|text| text.parse().map_err(|cause| Refusal::bad(format_args!("{name}={text:?}: {cause}"))))
            .transpose()
    }

    /// A misspelt `startrow` must not read the whole table, nor a misspelt `check` write without one.
    pub fn finish(&self) -> Result<(), Refusal> {
        match self.0.iter().find(|(name, _)| !IDLE_PARAMETERS.contains(&name.as_str())) {
            Some((name, _)) => Err(Refusal::bad(format_args!("the parameter {name:?} is not served here"))),
            None => Ok(()),
        }
    }
}

pub struct Exchange<'a> {
    pub(super) service: &'a Service,
    pub request: Request,
    pub parameters: Parameters,
    pub(super) memory: ReplyMemory,
}

impl<'a> Exchange<'a> {
    pub(super) fn new(service: &'a Service, request: Request) -> Result<Self, Refusal> {
        let mut parameters = Parameters::parse(request.query())?;
        if request.caller.is_some() {
            parameters.0.retain(|(name, _)| !CALLER_PARAMETERS.iter().any(|it| it.eq_ignore_ascii_case(name)));
        }
        Ok(Self { service, parameters, memory: ReplyMemory::new(request.claim()), request })
    }

    fn tables(&self) -> Arc<Tables> {
        self.service.connections.of(self.request.caller.as_ref())
    }

    /// Every parameter has to be taken by now.
    pub async fn admin(&mut self) -> Result<Admin, Refusal> {
        self.parameters.finish()?;
        let tables = self.tables();
        Ok(tables.admin().await?)
    }

    /// Every parameter has to be taken by now.
    pub async fn table(&mut self, name: &str) -> Result<Table, Refusal> {
        self.parameters.finish()?;
        let tables = self.tables();
        Ok(tables.table(name).await?)
    }

    /// The one of `offers` that the client likes best, or else the first.
    pub fn choose(&self, offers: &[&'static str]) -> Result<&'static str, Refusal> {
        let accepted = self.request.header(header::ACCEPT).filter(|list| !list.trim().is_empty()).unwrap_or("*/*");
        let ranked = offers.iter().rev().filter_map(|&offer| Some((quality_of(accepted, offer)?, offer)));
        ranked.max_by_key(|(quality_of, _)| *quality_of).map(|(_, offer)| offer).ok_or_else(|| {
            Refusal::new(StatusCode::NOT_ACCEPTABLE, format_args!("this is served only as {}", offers.join(" or ")))
        })
    }

    pub fn has_body_of(&self, media_type: &str) -> bool {
        let given = self.request.header(header::CONTENT_TYPE).and_then(|given| given.split(';').next());
        given.is_some_and(|given| given.trim().eq_ignore_ascii_case(media_type))
    }

    pub async fn body(&mut self) -> Result<Bytes, Refusal> {
        if let Some(encoding) = self.request.header(header::CONTENT_ENCODING).filter(|it| *it != "identity") {
            let cause = format!("the Content-Encoding {encoding:?} is not served");
            return Err(Refusal::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, cause));
        }
        Ok(self.request.body.collect(self.service.config.max_request_bytes).await?)
    }

    /// Says that what lies at this request's path, or at `suffix` below it, now exists.
    pub fn created(&self, suffix: impl Display) -> Response {
        let (origin, path) = (self.request.origin(), self.request.path().trim_end_matches('/'));
        Response::new(StatusCode::CREATED).header(header::LOCATION, format_args!("{origin}{path}{suffix}"))
    }
}

/// The weight in thousandths that an `Accept` header gives to `offer`, and how closely it names it.
fn quality_of(accepted: &str, offer: &str) -> Option<(u32, usize)> {
    let group = offer.split_inclusive('/').next().unwrap_or_default();
    let ranges = accepted.split(',').filter_map(|range| {
        let mut parts = range.split(';').map(str::trim);
        let name = parts.next()?;
        let closeness = ["*/*", &format!("{group}*"), offer].iter().position(|it| it.eq_ignore_ascii_case(name))?;
        let weight = parts.find_map(|part| part.strip_prefix("q=")?.parse().ok()).unwrap_or(1.0f32);
        Some(((weight * 1000.0) as u32, closeness))
    });
    ranges.max_by_key(|(_, closeness)| *closeness).filter(|(weight, _)| *weight > 0)
}

pub fn ok() -> Response {
    Response::new(StatusCode::OK)
}

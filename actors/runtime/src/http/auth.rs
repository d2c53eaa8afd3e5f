//! Who has sent a request. The first of these that it has counts:
//!
//! - a token, as WebHDFS's parameter `delegation`, as a bearer's, or as the password of a browser's sign-in
//! - a Kerberos ticket, by SPNEGO, or the cookie that is given in return for one
//! - the certificate of its connection

use base64::prelude::{BASE64_STANDARD, Engine};
use howdah_protocol::hdfs::Claims;
use howdah_protocol::hdfs::exception::STANDBY;
use howdah_protocol::{RemoteError, Rule, Scope};
use howdah_security::{Denied, token};
use hyper::{StatusCode, header};

use super::{Request, Response};
use crate::security::{Caller, Certified, Guard, HOW_TO_GET_IN};
use crate::wire::CallError;

const COOKIE: &str = "hadoop.auth";
/// As in Hadoop.
const COOKIE_MILLIS: u64 = 10 * 3600 * 1000;

pub struct Admitted {
    pub caller: Caller,
    /// For the response, after a ticket.
    pub headers: Vec<(header::HeaderName, String)>,
}

/// In any case, as WebHDFS takes them.
fn parameter(request: &Request, name: &str) -> Option<String> {
    let mut pairs = form_urlencoded::parse(request.query().as_bytes());
    pairs.find(|(key, value)| key.eq_ignore_ascii_case(name) && !value.is_empty()).map(|(_, value)| value.into())
}

/// The error is the response.
pub async fn admit(
    guard: &Guard,
    request: &Request,
    certified: Option<Certified>,
    route: (&str, Rule),
) -> Result<Admitted, Response> {
    if !request.is_tls && guard.needs_tls() {
        return Err(Response::text(
            StatusCode::FORBIDDEN,
            format_args!("this port needs TLS: use https://{}", request.authority),
        ));
    }
    let identifying = async {
        let Admitted { caller, headers } = identify(guard, request, certified).await?;
        Ok(Admitted {
            caller: guard.act_as(caller, parameter(request, "doas").as_deref(), request.peer).await?,
            headers,
        })
    };
    let admitted = guard.handshake(request.peer, identifying).await.map_err(|error| match error {
        CallError::Remote(error) => refusal(guard, request, error),
        CallError::Io(error) => Response::text(StatusCode::SERVICE_UNAVAILABLE, error),
    })?;
    let allowed = Guard::check_rule(route.1, route.0, &admitted.caller.context(request.peer));
    allowed.map(|()| admitted).map_err(|error| Response::text(StatusCode::FORBIDDEN, error.message))
}

async fn identify(guard: &Guard, request: &Request, certified: Option<Certified>) -> Result<Admitted, CallError> {
    let (scheme, value) = request.header(header::AUTHORIZATION).and_then(|it| it.split_once(' ')).unwrap_or_default();
    let decoded =
        || BASE64_STANDARD.decode(value.trim()).map_err(|_| Denied::from("the header Authorization is malformed"));
    let shown = match (parameter(request, "delegation"), &*scheme.to_ascii_lowercase()) {
        (Some(token), _) => Some(token),
        (None, "bearer") => Some(value.into()),
        (None, "basic") => Some(String::from_utf8_lossy(&decoded()?).rsplit(':').next().unwrap_or_default().into()),
        (None, "negotiate") => return accept_ticket(guard, request, decoded()?).await,
        (None, _) => None,
    };
    let caller = match (shown, certified, token_in_cookie(request)) {
        (Some(text), ..) => guard.admit_bearer(guard.secret(), &token::from_text(&text)?).await?,
        (None, Some(certified), _) => guard.admit_certified(certified).await?,
        (None, None, Some(text)) => {
            guard.admit_bearer(&guard.secret().for_cookies(), &token::from_text(&text)?).await?
        }
        (None, None, None) => return Err(Denied(format!("the request has no credentials: {HOW_TO_GET_IN}")).into()),
    };
    Ok(Admitted { caller, headers: Vec::new() })
}

fn token_in_cookie(request: &Request) -> Option<String> {
    let mut cookies = request.header(header::COOKIE)?.split(';').filter_map(|cookie| cookie.trim().split_once('='));
    Some(cookies.find(|(name, _)| *name == COOKIE)?.1.trim_matches('"').rsplit_once("&s=")?.1.into())
}

/// Java shows its ticket once, and from then on the cookie, whose fields it parses. Only the last is read here.
async fn accept_ticket(guard: &Guard, request: &Request, ticket: Vec<u8>) -> Result<Admitted, CallError> {
    let ((caller, answer, mut context), issued) =
        (guard.accept_ticket(ticket).await?, request.body.env().wall_millis());
    // SPNEGO asks for no proof of the session's key, so a ticket that was seen on its way to another port would do.
    if !context.target()?.starts_with("HTTP/") {
        return Err(Denied::from("the ticket is not for the service HTTP").into());
    }
    let (user, scope, max_date) = (caller.user.to_string(), Scope::Everything.into(), issued + COOKIE_MILLIS);
    let name = String::from_iter(form_urlencoded::byte_serialize(user.as_bytes()));
    let token = token::to_text(&guard.secret().for_cookies().token(&Claims {
        user,
        scope,
        issued,
        max_date,
        ..Claims::default()
    }));
    let flags = if request.is_tls { "; Secure" } else { "" };
    let cookie = format!("{COOKIE}=\"u={name}&p={name}&t=kerberos&e={max_date}&s={token}\"; Path=/; HttpOnly{flags}");
    let proof = (!answer.is_empty())
        .then(|| (header::WWW_AUTHENTICATE, format!("Negotiate {}", BASE64_STANDARD.encode(answer))));
    Ok(Admitted { caller, headers: proof.into_iter().chain([(header::SET_COOKIE, cookie)]).collect() })
}

fn refusal(guard: &Guard, request: &Request, RemoteError { class, message }: RemoteError) -> Response {
    // Java's WebHDFS goes by the class, to fetch another token or to fail over.
    if parameter(request, "delegation").is_some() || class == howdah_protocol::ipc::UNAUTHORIZED {
        let name = class.rsplit(['.', '$']).next();
        let json =
            serde_json::json!({"RemoteException": {"exception": name, "javaClassName": class, "message": message}});
        return Response::new(StatusCode::FORBIDDEN).body("application/json", json.to_string());
    } else if class == STANDBY {
        return Response::text(StatusCode::SERVICE_UNAVAILABLE, message);
    }
    let mut response = Response::text(StatusCode::UNAUTHORIZED, message);
    if request.is_tls {
        let sign_in = r#"Basic realm="Howdah: the password is the token of your credentials", charset="UTF-8""#;
        response = response.header(header::WWW_AUTHENTICATE, sign_in);
    }
    // Java reads only the last.
    if guard.principal().is_some() { response.header(header::WWW_AUTHENTICATE, "Negotiate") } else { response }
}

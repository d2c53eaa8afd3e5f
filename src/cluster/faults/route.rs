//! `/faults`: POST takes an order in JSON, GET lists, and DELETE clears.

use std::sync::Arc;

use howdah_runtime::http::{Method, Request, Response, Router, StatusCode, header};

use super::Order;
use super::carry_out::NOT_ALLOWED;
use crate::cluster::roster::Roster;

const MAX_ORDER_BYTES: usize = 16 << 10;

pub fn mount(router: Router, roster: Arc<Roster>) -> Router {
    router.mount("/faults", move |request| answer(roster.clone(), request))
}

async fn answer(roster: Arc<Roster>, mut request: Request) -> Response {
    if roster.env.faults().is_none() {
        return Response::text(StatusCode::NOT_FOUND, NOT_ALLOWED);
    }
    let order = match request.method {
        _ if request.path().len() > 1 => return Response::text(StatusCode::NOT_FOUND, "the route is /faults"),
        Method::GET => Order::List {},
        Method::DELETE => Order::Clear {},
        Method::POST => match request.body.collect(MAX_ORDER_BYTES).await.map(|json| serde_json::from_slice(&json)) {
            Ok(Ok(order)) => order,
            Ok(Err(error)) => return Response::text(StatusCode::BAD_REQUEST, format_args!("not a fault: {error}")),
            Err(error) => return Response::text(error.status(), error),
        },
        _ => return Response::new(StatusCode::METHOD_NOT_ALLOWED).header(header::ALLOW, "GET, POST, DELETE"),
    };
    match order.carry_out(&roster).await {
        Ok(done) => Response::text(StatusCode::OK, done),
        Err(error) => Response::text(StatusCode::BAD_REQUEST, error),
    }
}

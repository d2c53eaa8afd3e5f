//! `/faults`: POST takes an order in JSON, GET lists, and DELETE clears.

use std::sync::Arc;

use howdah_protocol::Rule;
use howdah_runtime::http::{Method, Request, Response, Router, StatusCode, header};

use super::Order;
use super::injector::NOT_ALLOWED;
use crate::cluster::role_set::RoleSet;

const MAX_ORDER_BYTES: usize = 16 << 10;

pub fn mount(router: Router, role_set: Arc<RoleSet>) -> Router {
    router.mount("/faults", Rule::Superuser, move |request| answer(role_set.clone(), request))
}

async fn answer(role_set: Arc<RoleSet>, mut request: Request) -> Response {
    if role_set.env.faults().is_none() {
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
    match order.inject(&role_set).await {
        Ok(done) => Response::text(StatusCode::OK, done),
        Err(error) => Response::text(StatusCode::BAD_REQUEST, error),
    }
}

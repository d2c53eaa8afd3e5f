//! The Master's orders.

use std::net::SocketAddr;
use std::sync::Arc;

use actix::{Addr, Context, Handler};
use howdah_protocol::hbase::cluster::{
    Addressee, CaptureRegionsRequest, CaptureRegionsResponse, CheckLinksRequest, CloseRegionsRequest,
    CutRegionsRequest, Done, FlushRegionsRequest, OpenRegionsRequest, OpenRegionsResponse, ProbeRequest,
    UpdateCatalogRequest,
};
use howdah_protocol::hbase::exception::{YOU_ARE_DEAD, refusal};
use howdah_protocol::{Call, RemoteError};
use howdah_runtime::Answer;
use howdah_runtime::hbase_rpc::Router;

use super::RegionServer;
use crate::incarnation::Incarnation;
use crate::region::check_links;

type Answered<T = Done> = Answer<Result<T, RemoteError>>;

impl RegionServer {
    pub fn route(server: &Addr<Self>, router: Router) -> Router {
        (router.actor::<ProbeRequest, _>(server).actor::<UpdateCatalogRequest, _>(server))
            .actor::<OpenRegionsRequest, _>(server)
            .actor::<CloseRegionsRequest, _>(server)
            .actor::<FlushRegionsRequest, _>(server)
            .actor::<CutRegionsRequest, _>(server)
            .actor::<CaptureRegionsRequest, _>(server)
            .actor::<CheckLinksRequest, _>(server)
    }

    fn addressed(&mut self, to: &Addressee) -> Result<Arc<Incarnation>, RemoteError> {
        let incarnation = self.service.incarnation()?;
        if to.server != self.name(&incarnation) {
            return Err(refusal(format!("the order is for {:?}, which is not this server", to.server)));
        }
        if to.term < self.term {
            return Err(refusal(format!("the order is from term {}, and term {} has begun", to.term, self.term)));
        }
        self.term = to.term;
        Ok(incarnation)
    }

    /// Carries out an order in the incarnation's scope, to its end even if the Master stops waiting.
    fn execute<T: Send + 'static, F>(&mut self, to: &Addressee, work: impl FnOnce(Arc<Incarnation>) -> F) -> Answered<T>
    where
        F: Future<Output = Result<T, RemoteError>> + Send + 'static,
    {
        match self.addressed(to) {
            Ok(incarnation) => {
                let work = work(incarnation.clone());
                Answer::spawn(&incarnation.shared.env, work)
            }
            Err(error) => Answer::now(Err(error)),
        }
    }
}

impl Handler<Call<ProbeRequest>> for RegionServer {
    type Result = Result<Done, RemoteError>;

    fn handle(&mut self, Call { request, context }: Call<ProbeRequest>, _: &mut Context<Self>) -> Self::Result {
        if self.service.incarnation().map_or(true, |incarnation| self.name(&incarnation) != request.to.server) {
            return Err(RemoteError::new(YOU_ARE_DEAD, format!("{:?} no longer runs here", request.to.server)));
        }
        self.addressed(&request.to)?;
        self.master.announce(match request.master_address.parse::<SocketAddr>() {
            Ok(it) if it.ip().is_unspecified() => SocketAddr::new(context.peer.ip(), it.port()).to_string(),
            _ => request.master_address,
        });
        Ok(Done {})
    }
}

impl Handler<Call<UpdateCatalogRequest>> for RegionServer {
    type Result = Result<Done, RemoteError>;

    fn handle(&mut self, Call { request, .. }: Call<UpdateCatalogRequest>, _: &mut Context<Self>) -> Self::Result {
        self.addressed(&request.to)?;
        self.adopt(request.catalog).map(|()| Done {})
    }
}

impl Handler<Call<OpenRegionsRequest>> for RegionServer {
    type Result = Answered<OpenRegionsResponse>;

    fn handle(&mut self, Call { request, .. }: Call<OpenRegionsRequest>, _: &mut Context<Self>) -> Self::Result {
        self.execute(&request.to.clone(), |incarnation| async move { incarnation.open_regions(request).await })
    }
}

impl Handler<Call<CloseRegionsRequest>> for RegionServer {
    type Result = Answered;

    fn handle(&mut self, Call { request, .. }: Call<CloseRegionsRequest>, _: &mut Context<Self>) -> Answered {
        self.execute(&request.to, |it| async move { it.close_regions(request.regions).await.map(|()| Done {}) })
    }
}

impl Handler<Call<FlushRegionsRequest>> for RegionServer {
    type Result = Answered;

    fn handle(&mut self, Call { request, .. }: Call<FlushRegionsRequest>, _: &mut Context<Self>) -> Answered {
        self.execute(&request.to, |it| async move { it.flush_regions(request.regions).await.map(|()| Done {}) })
    }
}

impl Handler<Call<CutRegionsRequest>> for RegionServer {
    type Result = Answered;

    fn handle(&mut self, Call { request, .. }: Call<CutRegionsRequest>, _: &mut Context<Self>) -> Answered {
        self.execute(&request.to.clone(), |it| async move { it.cut_regions(request).await.map(|()| Done {}) })
    }
}

impl Handler<Call<CaptureRegionsRequest>> for RegionServer {
    type Result = Answered<CaptureRegionsResponse>;

    fn handle(&mut self, Call { request, .. }: Call<CaptureRegionsRequest>, _: &mut Context<Self>) -> Self::Result {
        let to = request.to.clone();
        self.execute(
            &to,
            |it| async move { Ok(CaptureRegionsResponse { regions: it.capture_regions(request).await? }) },
        )
    }
}

impl Handler<Call<CheckLinksRequest>> for RegionServer {
    type Result = Answered;

    fn handle(&mut self, Call { request, .. }: Call<CheckLinksRequest>, _: &mut Context<Self>) -> Answered {
        let CheckLinksRequest { to, paths } = request;
        self.execute(&to, |it| async move { Ok(check_links(&it.shared, paths).await.map(|()| Done {})?) })
    }
}

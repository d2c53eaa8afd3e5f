//! A secured gateway before a scripted NameNode and Master, whose refusals say whom they were called as.
//!
//! It runs in the real world, since a TLS client checks certificates by the machine's clock.

use std::net::SocketAddr;
use std::sync::Arc;

use futures::FutureExt;
use howdah_protocol::hdfs::{self, Claims};
use howdah_protocol::{Call, CallContext, RemoteError, Scope, hbase};
use howdah_runtime::http::{self, Router};
use howdah_runtime::security::{self, Guard, Secret, Service, connect_tls};
use howdah_runtime::{Env, Listener, Placement, Settings, Stream, hbase_rpc, ipc};
use howdah_security::{certificates, token};
use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::monitoring::{self, Monitor, RoleHealth};
use crate::{console, rest, tables, thrift, webhdfs};

pub struct Gateway {
    pub env: Env,
    pub web: SocketAddr,
    pub rest: SocketAddr,
    pub thrift: SocketAddr,
    guard: Guard,
    revoked: Arc<Mutex<Vec<u32>>>,
}

/// An `id` of 0 with all rights is what a Kerberos ticket is exchanged for.
pub fn claims(user: &str, scope: Scope, id: u32) -> Claims {
    Claims { user: user.into(), scope: scope.into(), id, max_date: 1 << 60, ..Claims::default() }
}

fn seen(CallContext { user, proof, .. }: &CallContext) -> String {
    let proof = proof.as_ref().unwrap();
    format!("seen {user} {:?} {} via [{}]", proof.scope(), proof.token_id, proof.real_user())
}

fn listen(env: &Env) -> Listener {
    env.listen(([127, 0, 0, 1], 0).into()).unwrap()
}

pub fn with_gateway(settings: Settings, story: impl AsyncFnOnce(Gateway) + Send + 'static) {
    let (env, _threads) = Env::real(1).unwrap();
    let gateway = env.role("gateway");
    let outcome = env.spawn_home(async move || story(Gateway::start(gateway, &settings)).await);
    futures::executor::block_on(outcome).unwrap();
}

impl Gateway {
    fn start(env: Env, settings: &Settings) -> Self {
        let [namenode, master, web, rest, thrift] = [(); 5].map(|()| listen(&env));
        let (namenodes, masters) = (namenode.address().to_string(), master.address().to_string());
        let config = security::Config::from_settings(settings, None).unwrap();
        let guard = Guard::new(&env, Secret::parse(&[b's'; 32]).unwrap(), config, &namenodes);
        let own = env.guarded_by(guard.clone());
        let gateway = Self {
            env,
            web: web.address(),
            rest: rest.address(),
            thrift: thrift.address(),
            guard,
            revoked: Arc::default(),
        };
        gateway.serve_namenode(namenode);
        gateway.serve_master(master);

        let tables = tables::Config::from_settings(settings, vec![masters.clone()]).unwrap();
        thrift::start(own.clone(), tables.clone(), thrift);
        rest::start(own.clone(), rest::Config { tables, http: http::Config::default() }, rest);
        let config = monitoring::Config {
            namenode: namenodes.clone(),
            master: Some(masters),
            user: "dr.who".into(),
            superuser: "hdfs".into(),
            endpoints: Vec::new(),
            listens_everywhere: false,
            has_namenode: false,
            has_master: false,
            has_webhdfs: true,
        };
        let role = || RoleHealth {
            name: "datanode".into(),
            is_running: true,
            trouble: Some("has lost /disk".into()),
            ..Default::default()
        };
        let monitor = Monitor::new(&own, config, Box::new(move |_| async move { vec![role()] }.boxed()));
        let router = console::mount(monitoring::mount(Router::default(), &monitor), &monitor);
        let config = webhdfs::Config::from_settings(settings, namenodes).unwrap();
        webhdfs::mount(router, &own, config).serve(&own, http::Config::default(), web);
        gateway
    }

    fn serve_namenode(&self, listener: Listener) {
        let refusal = |context| RemoteError::new(hdfs::exception::ACCESS_CONTROL, seen(&context));
        let (revoked, secret) = (self.revoked.clone(), self.guard.secret().clone());
        let check = move |_: Call<hdfs::CheckTokens>| {
            std::future::ready(Ok(hdfs::CheckTokensReply { void: revoked.lock().clone() }))
        };
        let issue = move |Call { request, context, .. }: Call<hdfs::GetDelegationToken>| {
            let claims = Claims { renewer: request.renewer, ..claims(&context.user, Scope::Files, 99) };
            std::future::ready(Ok(hdfs::GetDelegationTokenReply { token: Some(secret.token(&claims)) }))
        };
        let renew = async |call: Call<hdfs::RenewDelegationToken>| {
            let id = token::parse_identifier(&call.request.token.identifier).unwrap().id;
            Ok(hdfs::RenewDelegationTokenReply { expiry: id.into() })
        };
        ipc::Router::default()
            .route(check)
            .route(issue)
            .route(renew)
            .route(async |_: Call<hdfs::CancelDelegationToken>| Ok(hdfs::Empty {}))
            .route(move |call: Call<hdfs::Delete>| std::future::ready(Err(refusal(call.context))))
            .route(move |call: Call<hdfs::GetLocatedFileInfo>| std::future::ready(Err(refusal(call.context))))
            .serve(&self.env.guarded_by(self.guard.of(Service::NameNode)), listener, Placement::Home);
    }

    fn serve_master(&self, listener: Listener) {
        let own = hbase::ServerName { host: "127.0.0.1".into(), port: listener.address().port().into(), start_code: 1 };
        let locate = move |_: Call<hbase::GetActiveMasterRequest>| {
            std::future::ready(Ok(hbase::GetActiveMasterResponse { server: Some(own.clone()) }))
        };
        let list = async |call: Call<hbase::GetTableNamesRequest>| {
            Err(RemoteError::new(hbase::exception::ACCESS_DENIED, seen(&call.context)))
        };
        hbase_rpc::Router::default()
            .route(async |_: Call<hbase::GetClusterIdRequest>| Ok(Default::default()))
            .route(async |_: Call<hbase::GetBootstrapNodesRequest>| Ok(Default::default()))
            .route(locate)
            .route(list)
            .serve(&self.env.guarded_by(self.guard.of(Service::Master)), listener, Placement::Home);
    }

    pub fn revoke(&self, id: u32) {
        self.revoked.lock().push(id);
    }

    /// The header that shows a token with these claims.
    pub fn bearer(&self, claims: &Claims) -> String {
        format!("Authorization: Bearer {}\r\n", token::to_text(&self.guard.secret().token(claims)))
    }

    pub async fn connect_tls(&self, address: SocketAddr, certified: Option<&Claims>) -> Stream {
        let trusted = certificates::to_pem(&self.guard.authority().await.unwrap());
        let own = certified.map(|claims| self.guard.secret().credentials(claims).unwrap().client_certificate);
        let stream = self.env.connect(address).await.unwrap();
        connect_tls(stream, "localhost", trusted.as_bytes(), own.as_deref().map(str::as_bytes), self.env.wall_millis())
            .await
            .unwrap()
    }

    /// The status, and the whole response. `line` is like `GET /path`, and each of `headers` has its line's end.
    pub async fn ask(&self, address: SocketAddr, line: &str, headers: &str) -> (u16, String) {
        let request = format!("{line} HTTP/1.1\r\nHost: forwarded:1\r\nConnection: close\r\n{headers}\r\n");
        let response = last_words(self.connect_tls(address, None).await, request.as_bytes()).await;
        (response[9..12].parse().unwrap(), response)
    }
}

/// All that comes back until the connection ends, whichever way it does.
pub async fn last_words(mut stream: Stream, request: &[u8]) -> String {
    stream.writer.write_all(request).await.unwrap();
    let mut reply = Vec::new();
    drop(stream.reader.read_to_end(&mut reply).await);
    String::from_utf8_lossy(&reply).into()
}

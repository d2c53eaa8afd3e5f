//! Starts a DataNode's actors and endpoints.

use std::io;
use std::sync::{Arc, Weak};

use actix::MailboxError;
use futures::future::{select_all, try_join_all};
use howdah_protocol::hdfs::{
    DatanodeId, GetReplicaVisibleLength, InitReplicaRecovery, PoolBlock, UpdateReplicaUnderRecovery,
};
use howdah_runtime::{Env, Listener, Placement, Stopped, Supervised, Watched};

use crate::bp_service::{BpServiceActor, Contact, Link, ReportKind, TriggerReport};
use crate::datanode::DataNode;
use crate::ibr::IbrManager;
use crate::operator::Operations;
use crate::storage::Store;
use crate::{Config, transfer, upkeep};

/// A running DataNode. It lives as long as its [`Env`], whatever becomes of this.
pub struct Handle {
    env: Env,
    id: DatanodeId,
    /// A handle that outlives its DataNode must not keep the directories locked.
    store: Weak<Store>,
    pub(crate) services: Vec<Arc<Service>>,
    is_to_shut_down: Watched<bool>,
}

/// The DataNode's side of its dealings with one NameNode.
pub(crate) struct Service {
    /// The NameNode's.
    pub address: String,
    pub actor: Supervised<BpServiceActor>,
    contact: Watched<Contact>,
}

impl Service {
    /// Sends a report whatever the intervals, and waits until the NameNode has taken it.
    pub async fn report(&self, kind: ReportKind) -> Result<(), MailboxError> {
        self.actor.address().await.send(TriggerReport(kind)).await
    }
}

/// A group of NameNodes serves while most of its members do.
fn are_enough(services: &[Arc<Service>], is_sound: fn(&Contact) -> bool) -> bool {
    let sound = || services.iter().filter(|service| service.contact.read(is_sound));
    let has_active = sound().any(|service| service.contact.read(|contact| contact.is_active));
    sound().count() == services.len() || (2 * sound().count() > services.len() && has_active)
}

/// Locks the directories and starts serving. The NameNodes need not be up.
pub async fn start(env: Env, config: Config, transfer: Listener, ipc: Listener) -> io::Result<Handle> {
    let config = Arc::new(config);
    let store = env.blocking({
        let (env, config) = (env.clone(), config.clone());
        move || Store::open(&env, &env.disk(), &config)
    });
    let store = Arc::new(store.await?);
    let ip = config.advertised_host.clone().unwrap_or_else(|| transfer.address().ip().to_string());
    let id = DatanodeId {
        host: config.host_name.clone().unwrap_or_else(|| ip.clone()),
        ip,
        uuid: store.uuid().to_owned(),
        transfer_port: config.advertised_transfer_port.unwrap_or(transfer.address().port()).into(),
        http_port: 0,
        ipc_port: config.advertised_ipc_port.unwrap_or(ipc.address().port()).into(),
    };

    let transfers = transfer::serve(&env, config.clone(), store.clone(), transfer);
    let datanode =
        DataNode { env: env.clone(), config: config.clone(), store: store.clone(), transfers: transfers.clone() };
    let datanode = env.start_actor(|_| datanode);

    let services = config.namenodes.iter().map(|namenode| {
        let contact = Watched::new(Contact::default());
        let link = Arc::new(Link {
            env: env.clone(),
            config: config.clone(),
            address: namenode.clone(),
            id: id.clone(),
            store: store.clone(),
            datanode: datanode.clone(),
            reports: IbrManager::start(&env, namenode, config.incremental_report_interval),
            transfers: transfers.clone(),
            contact: contact.clone(),
        });
        let actor =
            env.supervise(&format!("BpServiceActor for {namenode}"), move |_| BpServiceActor::new(link.clone()));
        Arc::new(Service { address: namenode.clone(), actor, contact })
    });
    let services: Vec<_> = services.collect();
    upkeep::start(&env, &config, &store, &services);

    let is_to_shut_down = Watched::new(false);
    let operations = Operations {
        env: env.clone(),
        started: env.now(),
        config,
        store: store.clone(),
        transfers,
        services: services.clone(),
        is_to_shut_down: is_to_shut_down.clone(),
    };
    operations
        .routes()
        .actor::<GetReplicaVisibleLength, _>(&datanode)
        .actor::<InitReplicaRecovery, _>(&datanode)
        .actor::<UpdateReplicaUnderRecovery, _>(&datanode)
        .serve(&env, ipc, Placement::Home);
    Ok(Handle { services, is_to_shut_down, env, id, store: Arc::downgrade(&store) })
}

impl Handle {
    pub fn id(&self) -> &DatanodeId {
        &self.id
    }

    /// Waits until its NameNodes have accepted a full report: all, or most with an active one among them. Fails if the
    /// DataNode stops first, as it does when its directories belong to another cluster.
    pub async fn ready(&self) -> io::Result<()> {
        let services = self.services.clone();
        let waiting = self.env.spawn(async move {
            let has_reported = |contact: &Contact| contact.has_reported;
            while !are_enough(&services, has_reported) {
                select_all(services.iter().map(|service| Box::pin(service.contact.changed()))).await;
            }
        });
        waiting.abort_on_drop().await.map_err(|stopped| self.env.failure().map_or(stopped.into(), io::Error::other))
    }

    /// Waits until an operator has ordered the node to stop. That is no failure, and is for its owner to carry out.
    pub fn shutdown_order(&self) -> impl Future<Output = ()> + Send + use<> {
        let is_to_shut_down = self.is_to_shut_down.clone();
        async move { is_to_shut_down.wait_for(|is_ordered| is_ordered.then_some(())).await }
    }

    /// Why the node is of no use to one of its NameNodes, unless the others are enough.
    pub fn trouble(&self) -> Option<String> {
        if are_enough(&self.services, |contact| contact.trouble().is_none()) {
            return None;
        }
        self.services.iter().find_map(|service| {
            let cause = service.contact.read(Contact::trouble)?;
            Some(format!("not registered with the NameNode at {}: {cause}", service.address))
        })
    }

    /// How many of its directories have failed.
    pub fn failed_volumes(&self) -> usize {
        self.store.upgrade().map_or(0, |store| store.failures().directories.len())
    }

    /// In bytes, of its sound directories.
    pub fn capacity_used_and_remaining(&self) -> [u64; 3] {
        // Each pool tells of the whole of each directory.
        let pool = self.store.upgrade().and_then(|store| store.pools().pop());
        let usage = pool.map(|pool| pool.usage()).unwrap_or_default();
        usage.iter().fold([0; 3], |sum, it| [sum[0] + it.capacity(), sum[1] + it.used(), sum[2] + it.remaining()])
    }

    /// A fault made on purpose: inverts one byte of a replica, behind the back of its checksum.
    pub async fn damage_replica(&self, block: PoolBlock, offset: u64) -> io::Result<()> {
        let store = self.store.upgrade().ok_or(Stopped)?;
        self.env.blocking(move || store.replica(&block).map_err(io::Error::other)?.invert_byte(offset)).await
    }

    /// Sends each NameNode a report whatever the intervals, and waits until they have taken it.
    pub async fn trigger_block_report(&self, kind: ReportKind) -> io::Result<()> {
        let services = self.services.clone();
        let triggering = self.env.spawn(async move { try_join_all(services.iter().map(|it| it.report(kind))).await });
        triggering.await?.map(drop).map_err(|_| io::Error::other("a NameNode did not take the report"))
    }
}

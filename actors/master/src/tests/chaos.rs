//! Random requests and crashes, a few milliseconds apart. The world checks each piece of work as it comes.

use howdah_protocol::hbase::cluster::DrainRequest;
use howdah_protocol::hbase::{ModifyTableRequest, MoveRegionRequest, SplitRegionRequest};

use super::*;

const SERVERS: [&str; 3] = ["a", "b", "c"];

impl Rig {
    /// Whether it is accepted does not matter.
    fn tell<R: Rpc>(&self, request: R)
    where
        Master: Handler<Call<R>>,
    {
        self.master.do_send(Call::local("ada", request));
    }

    async fn disturb(&mut self) {
        let pick = |count: usize| self.root.random() as usize % count;
        let regions = self.world.lock().catalog.tables[0].regions.clone();
        let regions = regions[pick(regions.len())..].iter().map(|region| RegionInfo::from_wire(&region.info).unwrap());
        let (regions, server): (Vec<_>, _) = (regions.take(2 + pick(2)).collect(), SERVERS[pick(SERVERS.len())]);
        match pick(20) {
            0..5 => {
                self.tell(SplitRegionRequest { key: Some(vec![pick(256) as u8].into()), ..split(&regions[0], None) })
            }
            5..7 => self.tell(merge(&regions)),
            7..9 => self.tell(MoveRegionRequest { region: regions[0].specifier(), destination: None }),
            9 => self.tell(ModifyTableRequest { schema: create("t", &[]).schema, ..order!(ModifyTableRequest, "t") }),
            10 => self.tell(order!(DisableTableRequest, "t")),
            11..13 => self.tell(order!(EnableTableRequest, "t")),
            13 => drop(self.join(server).await),
            14 => {
                self.kill(server);
                self.pass(1).await;
                self.join(server).await;
            }
            15 => self.tell(DrainRequest { server: self.world.lock().alive[server].clone() }),
            16 => self.compact(),
            _ => self.restart(&[]).await,
        }
    }

    fn compact(&self) {
        let mut world = self.world.lock();
        world
            .regions
            .values_mut()
            .filter(|region| region.server.is_some())
            .for_each(|region| region.references.clear());
    }
}

#[test]
fn whatever_happens_each_row_has_one_server_and_in_the_end_nothing_is_left_over() {
    for seed in 0..12 {
        Sim::run(seed, async |sim| {
            let mut rig = Rig::start(sim.env().clone(), Arc::default(), 1, "m", &[]);
            for server in SERVERS {
                rig.join(server).await;
            }
            rig.carry_out(create("t", &["m"])).await;
            for _ in 0..100 {
                rig.disturb().await;
                rig.root.sleep(Duration::from_millis(rig.root.random() % 16)).await;
            }
            rig.restart(&[]).await;
            rig.pass(5).await;
            rig.tell(order!(EnableTableRequest, "t"));
            rig.pass(5).await;
            rig.compact();
            rig.pass(5).await;

            let record = stored::decode(rig.world.lock().record.as_ref().unwrap(), &[]).unwrap();
            assert!(record.procedures.values().all(|procedure| procedure.finished_millis.is_some()), "seed {seed}");
            let (open, world) = (rig.layout().len(), rig.world.lock());
            assert_eq!((open, world.regions.len()), (world.catalog.tables[0].regions.len(), open), "seed {seed}");
            assert_eq!((rig.ready.get(), sim.env().failure()), (true, None), "seed {seed}");
        });
    }
}

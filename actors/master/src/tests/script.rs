//! Runs the races in `scripts/`. A command's trace is the work that was done meanwhile, as [`world`] describes it, and
//! then its answer. A region is named by its start key, and the first by `-`.
//!
//! | Command                                      | Does                                                           |
//! |----------------------------------------------|----------------------------------------------------------------|
//! | `join a b`, `kill a`, `pause a`              | Starts servers, or silences one. A killed one refuses calls    |
//! | `register a nonce=7`, `revive a`             | The halves of a start: the registration, then the heartbeats   |
//! | `heartbeat a [former]`                       | One heartbeat, perhaps of the incarnation before               |
//! | `restart`                                    | Kills the Master and starts another, for which nothing fails   |
//! | `fail open b`, `heal`                        | Work whose description starts so gets no answer, until `heal`  |
//! | `unclosable`, `middle p`, `compact m`        | Logs stay open; servers propose this split key; references end |
//! | `create [KEY...]`, `flush`, `disable`, ...   | Submits a procedure on the table `t`                           |
//! | `split m [at=p]`, `merge - m`                | Submits one on its regions                                     |
//! | `poll`, `pass 5`                             | Waits for the last procedure as a client does, or for seconds  |
//! | `layout`, `ready`, `hold`, `outdated`        | Shows that; `hold` is how long the last open waited for a lease |

use std::collections::BTreeMap;

use howdah_protocol::hbase::{AddColumnRequest, DeleteColumnRequest, FamilySchema, GetSchemaAlterStatusRequest};
use howdah_runtime::script::{Command, Script};

use super::*;

#[test]
fn each_script_gives_its_trace() {
    for script in Script::all_in(concat!(env!("CARGO_MANIFEST_DIR"), "/src/tests/scripts")) {
        Rig::run(&[], async |rig| {
            let (mut player, mut traces) = (Player { rig, incarnations: BTreeMap::new(), procedure: None }, Vec::new());
            for command in script.commands() {
                let answer = player.play(&command).await.unwrap_or_else(|error| Some(refusal(&error)));
                traces.push(Vec::from_iter(player.rig.done().into_iter().chain(answer)).join("\n"));
            }
            script.check(&traces);
        });
    }
}

fn refusal(error: &RemoteError) -> String {
    format!("refused: {}", error.class.rsplit('.').next().unwrap())
}

struct Player<'a> {
    rig: &'a mut Rig,
    /// Of each server, oldest first.
    incarnations: BTreeMap<String, Vec<Incarnation>>,
    procedure: Option<ProcedureStarted>,
}

impl Player<'_> {
    async fn play(&mut self, command: &Command) -> Result<Option<String>, RemoteError> {
        let rig = &mut *self.rig;
        match (command.name(), &command.words()[..]) {
            ("join", ids) => {
                for id in ids {
                    self.incarnations.entry(id.to_string()).or_default().push(rig.join(id).await);
                }
            }
            ("register", [id]) => {
                let server = rig.register(id, command.option("nonce").expect("a nonce")).await;
                let all = self.incarnations.entry(id.to_string()).or_default();
                all.push(server);
                all.dedup();
                return Ok(Some(format!("incarnation {} of {id}", all.len())));
            }
            ("revive", [id]) => {
                let latest = self.incarnations[*id].last().unwrap().clone();
                rig.world.lock().alive.insert(id.to_string(), latest);
            }
            ("heartbeat", [id, former @ ..]) => {
                let reply = rig.heartbeat(self.incarnations[*id].iter().nth_back(former.len()).unwrap()).await?;
                return Ok(Some(format!("a lease of {} ms", reply.lease_millis)));
            }
            ("kill", [id]) => rig.kill(id),
            ("pause", [id]) => rig.pause(id),
            ("restart", []) => rig.restart(&[]).await,
            ("fail", work) => rig.fail(Some(&work.join(" "))),
            ("heal", []) => rig.fail(None),
            ("unclosable", []) => rig.world.lock().unclosable = true,
            ("middle", [key]) => rig.world.lock().middle = Some(key.to_string()),
            ("compact", [key]) => rig.compact_region(start_key(key)),
            ("pass", [seconds]) => rig.root.sleep(Duration::from_secs(command.parse(seconds))).await,
            ("poll", []) => {
                let ProcedureStarted { id } = self.procedure.expect("a procedure");
                let result = rig.call(GetProcedureResultRequest { id }).await?;
                let failure = result.failure.as_ref().map(|failure| format!(": {}", failure.cause.message));
                return Ok(Some(format!("{:?}{}", result.state(), failure.unwrap_or_default())));
            }
            ("layout", []) => return Ok(Some(rig.layout().join(" "))),
            ("ready", []) => return Ok(Some(rig.ready.get().to_string())),
            ("hold", []) => return Ok(rig.world.lock().hold.map(|(hold, _)| format!("{hold:?}"))),
            ("outdated", []) => {
                let status = rig.call(GetSchemaAlterStatusRequest { table: name("t") }).await?;
                return Ok(Some(format!("{} of {} regions", status.outdated_regions, status.regions)));
            }
            _ => self.procedure = Some(submit(rig, command).await?),
        }
        Ok(None)
    }
}

async fn submit(rig: &Rig, command: &Command) -> Result<ProcedureStarted, RemoteError> {
    let (region, bytes) = (|key: &&str| rig.region(start_key(key)), |word: &str| Bytes::from(word.to_owned()));
    match (command.name(), &command.words()[..]) {
        ("create", keys) => rig.call(create("t", keys)).await,
        ("flush", []) => rig.call(order!(FlushTableRequest, "t")).await,
        ("disable", []) => rig.call(order!(DisableTableRequest, "t")).await,
        ("truncate", []) => rig.call(order!(TruncateTableRequest, "t")).await,
        ("delete", []) => rig.call(order!(DeleteTableRequest, "t")).await,
        ("add-family", [family]) => {
            let family = FamilySchema { name: bytes(family), ..Default::default() };
            rig.call(AddColumnRequest { family, ..order!(AddColumnRequest, "t") }).await
        }
        ("delete-family", [family]) => {
            rig.call(DeleteColumnRequest { family: bytes(family), ..order!(DeleteColumnRequest, "t") }).await
        }
        ("split", [key]) => rig.call(split(&region(key), command.option::<String>("at").as_deref())).await,
        ("merge", keys) => rig.call(merge(&Vec::from_iter(keys.iter().map(region)))).await,
        _ => panic!("{command}: there is no such command"),
    }
}

fn start_key(word: &str) -> &str {
    word.trim_start_matches('-')
}

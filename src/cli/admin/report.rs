//! A cluster at a glance, with what is wrong first.

use howdah::fs::FileSystem;
use howdah::table::{Admin, ServerStatus};
use howdah_protocol::hdfs::datanode_info::Standing;
use howdah_protocol::status::GetStatus;
use serde_json::{Value, json};

use super::datanodes::{self, Datanode};
use super::output::{Output, columns, shown, size};
use super::{Outcome, Verdict, namenode};
use crate::fs::printable;

pub async fn of_files(fs: &FileSystem, out: &mut Output) -> Outcome {
    let (stats, nodes) = (fs.stats().await?, datanodes::all(fs).await?);
    let (safe_mode, mut problems) = (namenode::is_in_safe_mode(fs).await?, Vec::new());
    if safe_mode {
        problems.push(namenode::cause(fs).await?.unwrap_or_else(|| "The NameNode is in safe mode.".into()));
    }
    if stats.missing_blocks > 0 {
        let count = stats.missing_blocks;
        problems.push(format!("{count} block(s) have no sound replica. `howdah admin fsck` names their files."));
    }
    if stats.short_pipelines > 0 {
        problems.push(format!(
            "{} open block(s) lack replicas until their writers add a DataNode or close them. `howdah admin fsck` \
             names their files.",
            stats.short_pipelines
        ));
    }
    if !nodes.iter().any(|node| node.is_live && node.is(Standing::InService)) {
        problems.push("No live DataNode is in service, so nothing can be written.".into());
    }
    // Apache's NameNode does not serve the call.
    problems.extend(fs.room().await.ok().and_then(|room| room.shortage));
    let dead = nodes.iter().filter(|node| !node.is_live && node.is(Standing::InService));
    problems.extend(dead.map(|node| format!("The DataNode {} is dead. Start it, or decommission it.", node.address())));
    // Nor this one.
    let is_on_trial = fs.client().call(GetStatus {}).await.is_ok_and(|status| status.awaits_acceptance());
    let mut facts = vec![
        ("Safe mode", if safe_mode { "on" } else { "off" }.into()),
        ("Capacity", size(stats.capacity)),
        ("Used", size(stats.used)),
        ("Free", size(stats.remaining)),
        ("Missing blocks", stats.missing_blocks.to_string()),
        ("With a corrupt replica", stats.corrupt_blocks.to_string()),
        ("Under-replicated", stats.under_replicated_blocks.to_string()),
    ];
    facts.extend(is_on_trial.then(|| ("Move from Apache", "frees no space until `howdah migrate accept`".into())));
    let object = json!({
        "safe_mode": safe_mode,
        "awaits_acceptance": is_on_trial,
        "capacity": stats.capacity,
        "used": stats.used,
        "remaining": stats.remaining,
        "missing_blocks": stats.missing_blocks,
        "blocks_with_corrupt_replicas": stats.corrupt_blocks,
        "under_replicated_blocks": stats.under_replicated_blocks,
        "datanodes": nodes.iter().map(Datanode::object).collect::<Value>(),
    });
    conclude(problems, &facts, columns(datanodes::HEADINGS, nodes.iter().map(Datanode::row)), object, out)
}

pub async fn of_tables(admin: &Admin, out: &mut Output) -> Outcome {
    let status = admin.status().await?;
    let problems = status.live_servers.is_empty().then(|| "No RegionServer is live, so no table is served.".into());
    let closed = admin.failed_regions().await?.into_iter().map(|(region, cause)| {
        let cause = cause.unwrap_or_else(|| "the Master's log says why".into());
        format!("The region {} of {} cannot be opened: {cause}", region.encoded_name(), region.table())
    });
    let stuck = status
        .backlogs
        .iter()
        .filter_map(|(peer, backlog)| Some(format!("The peer {peer} gets no writes: {}", backlog.failure.as_ref()?)));
    let facts = [
        ("Master", shown(&status.master)),
        ("Version", shown(&status.version)),
        ("Regions in transition", status.regions_in_transition.to_string()),
        ("Dead RegionServers", shown(status.dead_servers.join(", "))),
    ];
    let row =
        |it: &ServerStatus| [shown(&it.address), it.regions.to_string(), it.reads.to_string(), it.writes.to_string()];
    let server = |it: &ServerStatus| json!({"address": it.address, "regions": it.regions, "reads": it.reads, "writes": it.writes});
    let object = json!({
        "master": status.master,
        "version": status.version,
        "regions_in_transition": status.regions_in_transition,
        "dead_regionservers": status.dead_servers,
        "regionservers": status.live_servers.iter().map(server).collect::<Value>(),
    });
    let servers = columns(["REGIONSERVER", "REGIONS", "READS", "WRITES"], status.live_servers.iter().map(row));
    conclude(problems.into_iter().chain(closed).chain(stuck).collect(), &facts, servers, object, out)
}

fn conclude(
    problems: Vec<String>,
    facts: &[(&str, String)],
    servers: String,
    mut object: Value,
    out: &mut Output,
) -> Outcome {
    let is_healthy = problems.is_empty();
    let causes = problems.iter().map(|problem| ["Problem".into(), printable(problem)]);
    let facts = facts.iter().map(|(name, value)| [name.to_string(), value.clone()]);
    let summary = columns(["Health", if is_healthy { "good" } else { "BAD" }], causes.chain(facts));
    (object["healthy"], object["problems"]) = (is_healthy.into(), problems.into());
    out.print(format_args!("{summary}\n\n{servers}"), object)?;
    Ok(Verdict::good_if(is_healthy))
}

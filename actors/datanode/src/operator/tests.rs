use howdah_protocol::hdfs::PipelineAck;
use howdah_runtime::sim::Sim;
use howdah_runtime::{Settings, process_user};

use super::*;
use crate::testing::{Client, MOMENT, Mark, NameNode, Node, Seen, on_three_nodes};

#[test]
fn a_triggered_report_goes_to_the_namenode_that_is_named_or_else_to_all() {
    Sim::run(1, async |sim| {
        let namenodes = [NameNode::start(&sim), NameNode::start(&sim)];
        let node = Node::launch(&sim, "a", &namenodes.each_ref(), &Settings::default()).await;
        node.handle.ready().await.unwrap();
        let trigger = async |namenode| {
            namenodes.iter().for_each(|it| drop(it.timed_calls()));
            node.call_as(&sim, &process_user(), TriggerBlockReport { incremental: false, namenode }).await?;
            sim.env().sleep(MOMENT).await;
            let has_report = |it: &NameNode| matches!(it.timed_calls()[..], [(_, Seen::Full { lease: 0, .. })]);
            Ok::<_, RemoteError>(namenodes.each_ref().map(has_report))
        };
        assert_eq!(trigger(None).await, Ok([true, true]));
        assert_eq!(trigger(Some(format!("localhost:{}", namenodes[1].address.port()))).await, Ok([false, true]));
        assert!(trigger(Some("localhost:1".into())).await.unwrap_err().message.contains("has no NameNode at"));
    });
}

#[test]
fn anyone_may_ask_for_the_uptime_and_only_a_superuser_for_the_volumes() {
    on_three_nodes(async |sim, [a, ..]| {
        Client::put(sim, 1, &[a], b"data").await;
        sim.env().sleep(Duration::from_secs(7)).await;
        assert_eq!(a.call_as(sim, "guest", GetDatanodeInfo {}).await.unwrap().info.uptime_seconds, 7);
        assert!(a.call_as(sim, "guest", GetVolumeReport {}).await.unwrap_err().is(exception::ACCESS_CONTROL));
        let volumes = a.call_as(sim, &process_user(), GetVolumeReport {}).await.unwrap().volumes;
        assert_eq!(volumes.iter().map(|it| (&*it.path, it.used, it.blocks)).collect::<Vec<_>>(), [("/a", 4, 1)]);
    });
}

#[test]
fn eviction_ends_the_writes_under_way_and_no_later_one() {
    on_three_nodes(async |sim, [a, ..]| {
        let mut writer = Client::create(sim, 1, &[a]).await;
        writer.write(0, b"data", Mark::Plain).await;
        a.call_as(sim, &process_user(), EvictWriters {}).await.unwrap();
        assert_eq!(
            writer.0.input.message::<PipelineAck>().await.unwrap_err().kind(),
            std::io::ErrorKind::UnexpectedEof
        );
        assert_eq!(Client::get(sim, a, 1).await.unwrap(), b"data");
        Client::put(sim, 2, &[a], b"data").await;
    });
}

#[test]
fn a_shutdown_is_answered_and_then_passed_on() {
    on_three_nodes(async |sim, [a, ..]| {
        assert_eq!(
            a.call_as(sim, "guest", ShutdownDatanode::default()).await.unwrap_err().class,
            exception::ACCESS_CONTROL
        );
        a.call_as(sim, &process_user(), ShutdownDatanode::default()).await.unwrap();
        a.handle.shutdown_order().await;
        assert_eq!(a.env.failure(), None);
    });
}

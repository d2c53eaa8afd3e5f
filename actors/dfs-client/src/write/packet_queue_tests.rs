use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

const MIB: u64 = 1 << 20;

/// The packets due for the open block, as `start..end` with their flags.
fn due(queue: &mut PacketQueue) -> Vec<String> {
    let mut packets = Vec::new();
    while let Some(OutgoingPacket { header, .. }) = queue.next_packet() {
        let flags = [if header.last { " last" } else { "" }, if header.sync() { " sync" } else { "" }].concat();
        packets.push(format!("{}..{}{flags}", header.offset, header.offset + i64::from(header.data_length)));
        if header.last {
            break;
        }
    }
    packets
}

#[test]
fn a_write_and_its_sync_are_one_packet_and_the_next_repeats_the_unfinished_chunk() {
    let mut queue = PacketQueue::new(MIB, false);
    queue.write_copy(&[0; 700]);
    assert!(due(&mut queue).is_empty());
    queue.sync();
    assert_eq!(due(&mut queue), ["0..700 sync"]);
    queue.write_copy(&[0; 100]);
    queue.flush();
    assert_eq!(due(&mut queue), ["512..800"]);
}

#[test]
fn an_append_inside_a_chunk_fills_that_chunk_first() {
    let mut queue = PacketQueue::appending(MIB, 1000);
    queue.write_copy(&[0; 10]);
    queue.flush();
    assert_eq!(due(&mut queue), ["1000..1010"]);
    queue.write_copy(&[0; 600]);
    queue.flush();
    assert_eq!(due(&mut queue), ["1000..1024", "1024..1610"]);
}

#[test]
fn a_sync_of_flushed_data_is_an_empty_packet_and_a_second_one_is_free() {
    let mut queue = PacketQueue::new(1024, false);
    queue.write_copy(&[0; 1024]);
    queue.flush();
    assert_eq!(due(&mut queue), ["0..1024"]);
    let target = queue.sync();
    assert_eq!(due(&mut queue), ["1024..1024 sync"]);
    queue.sync();
    assert!(due(&mut queue).is_empty());

    queue.acknowledge(0).unwrap();
    assert!(!queue.has_reached(target));
    queue.acknowledge(1).unwrap();
    assert!(queue.has_reached(target));
}

#[test]
fn a_sync_across_blocks_syncs_both() {
    let mut queue = PacketQueue::new(1024, false);
    queue.write_copy(&[0; 1100]);
    queue.sync();
    assert_eq!(due(&mut queue), ["0..1024", "1024..1024 last sync"]);
    assert_eq!((queue.acknowledge(0), queue.acknowledge(1)), (Ok(None), Ok(Some(1024))));
    assert_eq!(due(&mut queue), ["0..76 sync"]);
}

#[test]
fn later_syncs_do_not_hold_back_an_earlier_one() {
    let mut queue = PacketQueue::new(MIB, false);
    queue.write_copy(&[0; 10]);
    queue.sync();
    queue.write(vec![0; 2 * PACKET_BYTES].into());
    queue.sync();
    assert_eq!(due(&mut queue), ["0..262144 sync", "262144..524288", "524288..524298 sync"]);
}

#[test]
fn flushes_beyond_the_window_share_a_packet() {
    let mut queue = PacketQueue::new(MIB, false);
    let mut packets = 0;
    for _ in 0..100 {
        queue.write_copy(&[0]);
        queue.flush();
        packets += due(&mut queue).len();
    }
    assert_eq!(packets, WINDOW_PACKETS);
    queue.acknowledge(0).unwrap();
    assert_eq!(due(&mut queue), ["0..100"]);
}

#[test]
fn an_ack_out_of_turn_is_refused() {
    let mut queue = PacketQueue::new(MIB, false);
    queue.write_copy(&[0]);
    queue.close();
    assert_eq!(due(&mut queue), ["0..1", "1..1 last"]);
    assert_eq!(queue.acknowledge(1), Err("packet 1 was acknowledged out of turn".into()));
}

/// Stores and acknowledges all that is due, as a pipeline would.
fn deliver(queue: &mut PacketQueue, file: &mut Vec<u8>, block_start: &mut usize) {
    while queue.is_data_due() || file.len() > *block_start {
        let Some(OutgoingPacket { header, segments }) = queue.next_packet() else { return };
        let start = *block_start + header.offset as usize;
        assert!(start <= file.len());
        assert!(segments.is_empty() || start.is_multiple_of(512));
        assert!(segments.iter().rev().skip(1).all(|segment| segment.len().is_multiple_of(512)));
        file.truncate(start);
        file.extend(segments.concat());
        assert_eq!(file.len() - start, header.data_length as usize);
        if let Some(length) = queue.acknowledge(header.sequence).unwrap() {
            assert!(length == queue.block_size || (queue.is_closing() && length < queue.block_size));
            *block_start += length as usize;
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn packets_rebuild_the_file_and_settle_every_flush(
        chunks_in_block in prop_oneof![1..8u64, 500..1500u64],
        steps in prop::collection::vec((0..6, prop_oneof![4 => 0..1100usize, 1 => 4000..300_000usize]), 0..24),
    ) {
        let mut queue = PacketQueue::new(chunks_in_block * 512, false);
        let (mut written, mut file, mut block_start, mut goals) = (0, Vec::new(), 0, Vec::new());
        for (step, length) in steps {
            let bytes = || crate::testing::contents(written..written + length);
            match step {
                0 | 1 => queue.write_copy(&bytes()),
                2 => queue.write(bytes()),
                3 => goals.push(queue.flush()),
                4 => goals.push(queue.sync()),
                _ => {
                    deliver(&mut queue, &mut file, &mut block_start);
                    prop_assert!(goals.iter().all(|&target| queue.has_reached(target)));
                }
            }
            written = queue.written() as usize;
        }
        queue.close();
        deliver(&mut queue, &mut file, &mut block_start);
        prop_assert!(goals.iter().all(|&target| queue.has_reached(target)));
        prop_assert_eq!(block_start, written);
        prop_assert!(file == crate::testing::contents(0..written));
    }
}

//! The file system's loops: a packet's checksums, the loading of an image, and the search of a directory.

use criterion::{Criterion, Throughput};
use howdah_namenode::internals::{Edit, Make, Namespace, ROOT, ROOT_ID, apply_batch};
use howdah_protocol::hdfs::checksum::Checksum;

const PACKET_BYTES: usize = 64 << 10;
const ENTRIES: u64 = 10_000;

pub fn checksums(criterion: &mut Criterion) {
    let (mut packet, mut sums) = (vec![0; PACKET_BYTES], Vec::new());
    fastrand::Rng::with_seed(1).fill(&mut packet);
    Checksum::CRC32C.compute(&packet, &mut sums);
    let mut group = criterion.benchmark_group("checksums");
    group.throughput(Throughput::Bytes(PACKET_BYTES as u64));
    group.bench_function("verify a packet", |timer| timer.iter(|| Checksum::CRC32C.verify(&packet, &sums).unwrap()));
}

pub fn names(criterion: &mut Criterion) {
    let names: Vec<_> = (0..ENTRIES).map(|number| format!("part-{number:015}")).collect();
    let mut namespace = Namespace::default();
    for (id, name) in (ROOT_ID..).zip([&String::new()].into_iter().chain(&names)) {
        namespace.apply(&Edit::Make(Make { id, parent: ROOT_ID, name: name.clone(), ..Make::default() })).unwrap();
    }
    let mut image = Vec::new();
    namespace.image().for_each(|edit| edit.append_to(&mut image));
    let mut group = criterion.benchmark_group("names");
    group.throughput(Throughput::Elements(ENTRIES)).bench_function("load an image", |timer| {
        timer.iter(|| {
            let mut loaded = Namespace::default();
            apply_batch(&mut loaded, &image).unwrap();
            assert_eq!(loaded.tree.count(), namespace.tree.count());
        });
    });
    let mut random = fastrand::Rng::with_seed(1);
    group.throughput(Throughput::Elements(1)).bench_function("find a child", |timer| {
        timer.iter(|| namespace.tree.child(ROOT, random.choice(&names).unwrap()).unwrap());
    });
}

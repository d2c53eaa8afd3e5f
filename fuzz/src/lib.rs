//! Fuzz targets. Each gives bytes to a parser and to the code behind it, which must neither panic nor hang.

#![allow(clippy::disallowed_methods, reason = "the fuzzer is no role")]

mod cells;
mod conversations;
mod credentials;
mod fsimage;
mod journal;
mod ports;
mod store_files;

use ports::{BLOCK_TRANSFER, HADOOP_RPC, HBASE_RPC, HTTP, THRIFT, ZOOKEEPER};

pub struct Target {
    pub name: &'static str,
    /// Says whether the input was understood.
    pub run: fn(&[u8]) -> bool,
    /// Sound inputs to begin with.
    pub samples: fn() -> Vec<Vec<u8>>,
}

macro_rules! on_ports {
    ($name:literal, $ports:expr) => {
        Target { name: $name, run: |input| ports::send($ports, input), samples: || conversations::samples($ports) }
    };
}

pub static TARGETS: [Target; 17] = [
    on_ports!("hadoop-rpc", HADOOP_RPC),
    on_ports!("hbase-rpc", HBASE_RPC),
    on_ports!("block-transfer", BLOCK_TRANSFER),
    on_ports!("thrift", THRIFT),
    on_ports!("zookeeper", ZOOKEEPER),
    on_ports!("http", HTTP),
    Target { name: "handshake", run: ports::send_to_secured, samples: conversations::handshakes },
    Target { name: "token", run: credentials::token, samples: credentials::sample_tokens },
    Target { name: "sasl", run: credentials::sasl, samples: credentials::sample_sasl },
    Target { name: "principal", run: credentials::principal, samples: credentials::sample_principals },
    Target { name: "cell-block", run: cells::block, samples: || vec![cells::sample_block(3).into()] },
    Target { name: "filter", run: cells::filter, samples: cells::sample_filters },
    Target { name: "log", run: cells::log, samples: cells::sample_logs },
    Target { name: "hfile", run: store_files::read, samples: store_files::samples },
    Target { name: "journal", run: |input| journal::SEGMENT.start_on(input), samples: || journal::SEGMENT.samples() },
    Target { name: "image", run: |input| journal::IMAGE.start_on(input), samples: || journal::IMAGE.samples() },
    Target { name: "fsimage", run: fsimage::import, samples: fsimage::samples },
];

#[cfg(test)]
mod tests {
    use parking_lot::Mutex;

    use super::*;

    const MUTATIONS: usize = 60;

    /// One test, since it takes over the panic hook: a server survives a panic in a connection.
    #[test]
    fn each_target_understands_its_samples_and_survives_their_mutations() {
        static PANICS: Mutex<Vec<String>> = Mutex::new(Vec::new());
        let usual = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            PANICS.lock().push(panic.to_string());
            usual(panic);
        }));
        for Target { name, run, samples } in &TARGETS {
            let (samples, mut dice) = (samples(), fastrand::Rng::with_seed(1));
            samples.iter().for_each(|sample| assert!(run(sample), "{name}: {}", sample.escape_ascii()));
            run(&[]);
            for _ in 0..MUTATIONS {
                let mut input = dice.choice(&samples).unwrap().clone();
                let place = dice.usize(..input.len());
                input[place] = [0, 0x7F, 0xFF, dice.u8(..)][dice.usize(..4)];
                run(&input);
            }
            let panics = PANICS.lock().clone();
            assert!(panics.is_empty(), "{name}: {panics:?}");
        }
    }
}

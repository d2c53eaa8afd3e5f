//! The endpoints, and a first command for each kind of client.

use std::net::SocketAddr;

use howdah_runtime::http::Request;

use crate::console::view::{Cell, Page, Table, Tone};
use crate::monitoring::Monitor;

/// An endpoint's key, a kind of client, and its command, in which `URL`, `HOST` and `PORT` are filled in.
const CLIENTS: [(&str, &str, &str); 8] = [
    ("hdfs", "Howdah's shell", "howdah fs --fs URL ls /"),
    ("hdfs", "Hadoop, Spark and other HDFS clients", "hadoop fs -ls URL/"),
    ("http", "WebHDFS", "curl 'URL/webhdfs/v1/?op=LISTSTATUS'"),
    ("hbase", "Howdah's table commands", "howdah table --hbase URL list"),
    ("zookeeper", "The HBase shell", "hbase shell -Dhbase.zookeeper.quorum=URL"),
    ("zookeeper", "Java's HBase client", r#"conf.set("hbase.zookeeper.quorum", "URL")"#),
    ("thrift", "happybase and other Thrift clients", r#"happybase.Connection("HOST", PORT).tables()"#),
    ("rest", "REST", "curl URL/"),
];

pub fn connect(monitor: &Monitor, request: &Request) -> Page {
    let mut page = Page { title: "Connect".into(), ..Page::default() };
    if monitor.env.guard().is_some() {
        let advice =
            "Each user needs credentials: run `howdah admin credentials NAME --out DIR`, and they run `. DIR/env`.";
        page.notice(Tone::Plain, advice);
    }
    let own_host = request.authority.rsplit_once(':').map_or(&*request.authority, |(host, _)| host);
    let row = |&(key, client, command): &(&str, &str, &str)| {
        let (_, url) = monitor.config.endpoints.iter().find(|(other, _)| *other == key)?;
        let (scheme, address) = url.split_at(url.find("://").map_or(0, |at| at + 3));
        let (host, port) = address.rsplit_once(':')?;
        // A process that listens everywhere names itself by loopback, and the visitor knows a better way.
        let is_everywhere =
            monitor.config.listens_everywhere && address.parse().is_ok_and(|it: SocketAddr| it.ip().is_loopback());
        let host = if is_everywhere { own_host } else { host };
        let url = format!("{scheme}{host}:{port}");
        let command = command.replace("PORT", port).replace("HOST", host).replace("URL", &url);
        Some(vec![Cell::Text(client.into()), Cell::Word(url), Cell::Code(command)])
    };
    let table = Table::new("", &["Client", "Endpoint", "First command"], "").with_rows(CLIENTS.iter().filter_map(row));
    Page { tables: vec![table], ..page }
}

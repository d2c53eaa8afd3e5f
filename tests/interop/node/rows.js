// The arguments are ZooKeeper's address, and an empty table with the family f.
const { promisify } = require("node:util");
const hbase = require("hbase-rpc-client");

const [zookeeper, table] = process.argv.slice(2);
const client = hbase({ zookeeperHosts: [zookeeper], zookeeperRoot: "/hbase", callTimeout: 60000 });
const call = (method, ...rest) => promisify(client[method]).call(client, table, ...rest);

function put(row, value) {
  const made = new hbase.Put(row);
  made.add("f", "q", value);
  return made;
}

async function main() {
  await call("put", put("007", "v7"));
  await call("mput", [put("001", "v1"), put("017", "v17"), put("207", "v207")]);
  await call("delete", new hbase.Delete("017"));
  console.log(String((await call("get", new hbase.Get("007"))).cols["f:q"].value));
  console.log((await call("mget", ["001", "207"])).length);
  for (const _ of [1, 2]) console.log((await call("checkAndPut", "001", "f", "q", "v1", put("001", "new"))).processed);
  const scanner = client.getScanner(table);
  for (const row of await promisify(scanner.toArray).call(scanner)) console.log(String(row.row));
}

// The client cannot be closed.
main().then(() => process.exit(0));

//! `howdah table`.

use std::fs;
use std::process::{Command, Stdio};
use std::time::Duration;

use futures::executor::block_on;
use howdah::table::Put;
use howdah::{CallFault, Cluster, Fault};
use tempfile::TempDir;

/// A cluster, and a directory in which the command runs.
struct Shell {
    cluster: Cluster,
    directory: TempDir,
}

impl Shell {
    fn new() -> Self {
        let cluster = Cluster::builder().faults(true).start_blocking().unwrap();
        Self { cluster, directory: tempfile::tempdir().unwrap() }
    }

    fn command(&self, words: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_howdah"));
        command.arg("table").args(words.split(' ')).current_dir(&self.directory);
        command.env("HOWDAH_HBASE", self.cluster.endpoints().hbase.unwrap().to_string());
        command
    }

    /// The output of a command that succeeds.
    #[track_caller]
    fn run(&self, words: &str) -> String {
        let done = self.command(words).output().unwrap();
        assert!(done.status.success(), "{words}: {}", String::from_utf8_lossy(&done.stderr));
        String::from_utf8(done.stdout).unwrap()
    }

    /// Checks the status and the complaint of a command that fails, and gives its output.
    #[track_caller]
    fn fails(&self, words: &str, status: i32, cause: &str) -> String {
        let done = self.command(words).output().unwrap();
        let complaint = String::from_utf8(done.stderr).unwrap();
        assert!(
            done.status.code() == Some(status) && complaint.contains(cause),
            "{words}: {}: {complaint}",
            done.status
        );
        String::from_utf8(done.stdout).unwrap()
    }

    fn save(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.directory.path().join(name), contents).unwrap();
    }

    fn read(&self, name: &str) -> Option<String> {
        fs::read_to_string(self.directory.path().join(name)).ok()
    }

    /// `row column=value` for each cell, with bars between.
    fn cells(&self, table: &str) -> String {
        let show = |line: &str| match line.split('\t').collect::<Vec<_>>()[..] {
            [row, column, _, value] => format!("{row} {column}={value}"),
            _ => panic!("{line}"),
        };
        self.run(&format!("scan {table}")).lines().map(show).collect::<Vec<_>>().join("|")
    }
}

#[test]
fn rows_with_any_bytes_are_written_and_read_back_in_the_same_spelling() {
    let shell = Shell::new();
    assert_eq!(shell.run("create t f g --split m --versions 2"), "");
    shell.run("put t ada f:born 1815 g:a:b café --timestamp 7");
    shell.run("put t ada f:born 1816 --timestamp 8");
    shell.run(r"put t z\x00\xff f: \x5C\x0a --timestamp 9");

    let last = "z\\x00\\xFF\tf:\t9\t\\x5C\\x0A\n";
    assert_eq!(shell.run("get t ada"), "ada\tf:born\t8\t1816\nada\tg:a:b\t7\tcafé\n");
    assert_eq!(shell.run("get t ada f --versions 2"), "ada\tf:born\t8\t1816\nada\tf:born\t7\t1815\n");
    assert_eq!(shell.run("get t ada f --before 8"), "ada\tf:born\t7\t1815\n");
    for selection in ["--prefix z", "--reversed --limit 1", "--since 9", r"--filter PrefixFilter('z\x00')"] {
        assert_eq!(shell.run(&format!("scan t {selection}")), last);
        assert_eq!(shell.run(&format!("count t {selection}")), "1\n");
    }
    let json = r#"{"row":"ada","cells":[{"family":"f","qualifier":"born","timestamp":8,"value":"1816"}]}"#;
    assert_eq!(shell.run("scan t f:born --limit 1 --json").trim_end(), json);
    assert_eq!(shell.run("count t --json"), "{\"rows\":2}\n");
    assert_eq!(shell.run("increment t n g:n -2"), "-2\n");
    shell.run("delete t ada f:born --timestamp 8");
    shell.run("delete t ada g");
    assert_eq!(shell.run("get t ada"), "ada\tf:born\t7\t1815\n");
    assert!(shell.run("scan t f --raw").starts_with("ada\tf:born\t8\t\tDeleteVersion\n"));

    shell.fails("get t bob", 3, "table t has no row bob");
    shell.fails("scan missing", 1, "table missing does not exist\nSee `howdah table list`");
    shell.fails("put t ada f:born 1 f:died", 1, "each column needs a value");
    shell.fails("put t ada born 1", 1, "FAMILY:QUALIFIER");
    shell.fails("scan t --start b --stop a", 1, "--start has to be the lesser");
    shell.fails("scan t --filter Prefix('a')", 1, "--filter");
    shell.fails(r"get t a\x4", 2, "two hex digits");
}

#[test]
fn a_table_is_altered_described_truncated_and_dropped() {
    let shell = Shell::new();
    shell.fails("create n:t f", 1, "howdah table namespace create");
    shell.run("namespace create n");
    shell.run("create n:t f g --split m");
    shell.run("alter n:t --add h --drop g --ttl 60");
    shell.run("alter n:t f --versions 4 --compression zstd");
    shell.fails("alter n:t g --versions 2", 1, "no family \"g\", only f, h");
    let described: serde_json::Value = serde_json::from_str(&shell.run("describe n:t --json")).unwrap();
    let option = |family: usize, key: &str| described["families"][family]["options"][key].as_str();
    assert_eq!([option(0, "VERSIONS"), option(0, "COMPRESSION"), option(1, "TTL")], ["4", "ZSTD", "60"].map(Some));
    assert_eq!(described["regions"][1]["start"], "m");

    shell.run("put n:t a f:q 1");
    shell.run("truncate n:t");
    assert_eq!([shell.run("count n:t"), shell.run("list")], ["0\n", "n:t\n"]);
    shell.run("disable n:t");
    shell.fails("count n:t", 1, "howdah table enable");
    shell.run("drop n:t");
    shell.fails("drop n:t", 1, "n:t does not exist");
    assert_eq!(shell.run("drop n:t --if-exists") + &shell.run("list"), "");
}

#[test]
fn an_import_of_an_export_gives_the_same_cells_in_each_format() {
    let shell = Shell::new();
    shell.run("create t f g --versions 3 --split m");
    let every_byte: Vec<u8> = (0..=255).collect();
    let awkward =
        ["", " ", "=1+1", " @x", "-5", "\"a\",b;c", "a\r\nb", r"\x41", "\u{FEFF}é", "row", "sep=,"].map(str::as_bytes);
    let puts = awkward.into_iter().chain([&every_byte[..]]).map(|bytes| {
        let put = Put::new(if bytes.is_empty() { b"z" } else { bytes }).version("f", bytes, 0, bytes);
        put.version("f", bytes, 2, "newer").column("g", "", bytes)
    });
    block_on(shell.cluster.tables().unwrap().table("t").unwrap().put_all(puts)).unwrap();
    let original = shell.run("scan t --versions 9");
    for format in ["csv", "tsv", "jsonl"] {
        shell.run(&format!("create {format} f g --versions 3"));
        assert_eq!(shell.run(&format!("export t t.{format}")), format!("Exported 12 rows (36 cells) to t.{format}.\n"));
        assert_eq!(shell.read(&format!("t.{format}")), Some(shell.run(&format!("export t - --format {format}"))));
        assert_eq!(
            shell.run(&format!("import {format} t.{format}")),
            format!("Wrote {} lines (36 cells) to table {format}.\n", if format == "jsonl" { 12 } else { 36 })
        );
        assert_eq!(shell.run(&format!("scan {format} --versions 9")), original);
    }
    assert_eq!(shell.run("export t - g: --wide --prefix ="), ":row,g:\n\\x3D1+1,\\x3D1+1\n");
    shell.run("create wide g");
    shell.run("export t wide.csv g: --wide --stop z");
    shell.run("import wide wide.csv");
    assert_eq!(shell.run("export wide - g: --wide --stop z"), shell.read("wide.csv").unwrap());
    shell.fails("export t t.csv", 1, "--force");
}

#[test]
fn files_as_people_save_them_give_the_clean_result() {
    let shell = Shell::new();
    let files = [
        ("csv", "id,name,note\na,Ada,\"x, \"\"y\"\"\nz\"\nb,C:\\x86,\n", ""),
        ("csv", "\u{FEFF}id;name;note;;\r\n\r\na;Ada;\"x, \"\"y\"\"\nz\";;\r\n;;;;\r\nb;C:\\x86;;;", ""),
        ("csv", "sep=|\rid|f:name|note\ra|Old|\rb|C:\\x86|\rid|f:name|note\ra|Ada|\"x, \"\"y\"\"\nz\"\r", ""),
        ("csv", "People\nname, id, note\nAda , a, \"x, \"\"y\"\"\nz\"\nC:\\x86, b,", " --skip-lines 1 --trim --key id"),
        ("tsv", "a\tAda\tx, \"y\"\\x0Az\nb\tC:\\x5Cx86\t\n", " --columns id,name,note --escapes"),
        (
            "jsonl",
            r#"{"id":"a","name":"Ada","note":"x, \"y\"\nz"}@@{"name":"C:\\x86","id":"b","note":null}"#,
            " --key id",
        ),
    ];
    for (number, (format, text, flags)) in files.into_iter().enumerate() {
        shell.run(&format!("create t{number} f"));
        shell.save(&format!("in.{format}"), text.replace('@', "\r\n"));
        shell.run(&format!("import t{number} in.{format}{flags}"));
        assert_eq!(
            shell.cells(&format!("t{number}")),
            r#"a f:name=Ada|a f:note=x, "y"\x0Az|b f:name=C:\x5Cx86"#,
            "{text}"
        );
    }
    shell.save("in.jsonl", r#"{"row":7,"price":1.10,"big":123456789012345678901234567890}"#);
    shell.run("import t0 in.jsonl");
    assert!(shell.cells("t0").starts_with("7 f:big=123456789012345678901234567890|7 f:price=1.10|"));
}

#[test]
fn the_key_is_the_one_column_that_is_called_so_wherever_it_stands() {
    let shell = Shell::new();
    let files = [
        ("csv", "town,ID\nRome,a\nRome,b\n", ""),
        ("csv", "town, \"id\"\nRome, a\n\"Rome\", \"b\"\n", ""),
        ("csv", "Row_Key,town\na,Rome\nb,Rome\n", ""),
        ("csv", "town,code\nRome,a\nRome,b\n", " --key code"),
        ("tsv", "Rome\ta\nRome\tb\n", " --columns f:town,HBASE_ROW_KEY"),
        ("jsonl", "{\"town\":\"Rome\",\"Key\":\"a\"}\n{\"Key\":\"b\",\"town\":\"Rome\"}", ""),
    ];
    for (number, (format, text, flags)) in files.into_iter().enumerate() {
        shell.run(&format!("create t{number} f"));
        shell.save(&format!("in.{format}"), text);
        shell.run(&format!("import t{number} in.{format}{flags}"));
        assert_eq!(shell.cells(&format!("t{number}")), "a f:town=Rome|b f:town=Rome", "{text}");
    }
    shell.save("in.csv", "id,town\na,Oslo\nb,Oslo\na,Bern\n");
    assert_eq!(shell.run("import t0 in.csv"), "Wrote 3 lines (3 cells) to table t0.\n");
}

#[test]
fn neither_a_key_nor_a_header_is_guessed() {
    let shell = Shell::new();
    shell.run("create t f");
    for (text, flags, cause) in [
        ("town,name\nRome,Ada\n", "", r#"none of the columns ["town", "name"] is called row, key or id"#),
        ("a,Rome\nb,Oslo\n", "", "if there is none, give --columns"),
        ("a,Rome\n", " --columns code,town", "name the row key with --key"),
        ("row,id\n1,a\n", "", "could be the row key"),
        ("n,n\n1,a\n", " --key n", "two columns are named \"n\""),
        ("a,5\n", " --columns HBASE_ROW_KEY,HBASE_TS_KEY", "HBASE_TS_KEY is not served"),
        ("{\"id\":1,\"key\":2}", " --format jsonl", "could be the row key"),
        ("{\"id\":1}\n{\"key\":2,\"v\":3}", " --format jsonl", "line 2: its key would be \"key\""),
    ] {
        shell.save("in.csv", text);
        shell.fails(&format!("import t in.csv{flags}"), 1, cause);
    }
    assert_eq!(shell.run("count t"), "0\n");
}

#[test]
fn a_bad_line_is_named_and_so_is_what_was_written() {
    let shell = Shell::new();
    shell.run("create t f");
    shell.save("in.csv", "id,v\r\na,\"1\r\n\"\r\n\r\nb,2,3\r\n,4\r\nc,5\r\n");
    assert_eq!(
        shell.fails("import t in.csv", 1, "in.csv, line 5: it has 3 fields"),
        "Wrote 1 line (1 cell) to table t.\n"
    );
    assert_eq!(shell.run("count t"), "1\n");
    let summary = shell.fails("import t in.csv --skip-bad --json", 4, "line 6: the row key is empty");
    assert_eq!(summary, "{\"bad_lines\":2,\"cells\":2,\"empty_rows\":0,\"lines\":2}\n");

    let files: [(&str, &[u8], &str); 12] = [
        ("csv", b"id,v\nx,\"1\ny,2\n", "line 2: a quote is never closed"),
        ("csv", b"id,v\nx,\"1\ny,\"2\n", "line 2: field 2 goes on after its closing quote"),
        ("csv", b"id,v\nx,caf\xE9\n", "line 2: it is not UTF-8"),
        ("csv", b"i\0d\0,\0v\0", "line 1: it has a NUL byte"),
        ("csv", b"Report,,\nid,v,w\n", "--skip-lines"),
        ("csv", b"id;price, net\nx;1,5\n", "--delimiter"),
        ("csv", b"id,g:v\nx,1\n", "no family \"g\""),
        ("csv", b"", "empty"),
        ("csv", b"row,column,timestamp,value,remark\nx,f:q,1,v,\n", "a file of cells has just"),
        ("jsonl", b"[\n{\"row\":\"x\"}]", "line 1: it begins an array"),
        ("jsonl", b"\n{\"row\":\"x\",", "line 2: it is not one whole JSON object"),
        ("jsonl", b"{\"name\":\"x\"}", "--key"),
    ];
    for (format, text, cause) in files {
        shell.save(&format!("in.{format}"), text);
        assert_eq!(shell.fails(&format!("import t in.{format}"), 1, cause), "Wrote 0 lines (0 cells) to table t.\n");
    }
    assert_eq!(shell.run("count t"), "2\n");
}

#[test]
fn an_export_that_is_killed_is_carried_on_at_its_snapshot() {
    let shell = Shell::new();
    shell.run("create t f --split 1 --split 2");
    let table = shell.cluster.tables().unwrap().table("t").unwrap();
    let fill = |value: &str| {
        block_on(table.put_all((0..300).map(|row| Put::new(format!("{row:03}")).column("f", "q", value.repeat(1000)))))
    };
    fill("old").unwrap();
    let expected = shell.run("export t");

    // The second region comes late enough for a checkpoint, and the third never.
    // Two scans of hbase:meta come before those of the regions.
    block_on(shell.cluster.inject(CallFault::drop("Scan.open").skip(4))).unwrap();
    block_on(shell.cluster.inject(CallFault::delay("Scan.open", Duration::from_millis(1100)).skip(3))).unwrap();
    let mut export = shell.command("export t t.csv").stderr(Stdio::null()).spawn().unwrap();
    while shell.read("t.csv.resume").is_none_or(|checkpoint| checkpoint.contains("\"rows\":0")) {
        assert_eq!(export.try_wait().unwrap(), None);
        std::thread::sleep(Duration::from_millis(20));
    }
    shell.fails("export t t.csv --resume", 1, "is running");
    export.kill().and_then(|()| export.wait()).unwrap();
    block_on(shell.cluster.inject(Fault::clear())).unwrap();
    shell.save("t.csv.partial", shell.read("t.csv.partial").unwrap() + "half a li");
    fill("new").unwrap();
    shell.run("flush t");
    shell.run("compact t --major");

    assert_eq!(shell.read("t.csv"), None);
    shell.fails("export t t.csv", 1, "--resume");
    shell.fails("export t t.csv --resume --prefix 1", 1, "other arguments");
    assert_eq!(shell.run("export t t.csv --resume"), "Exported 300 rows (300 cells) to t.csv.\n");
    assert!(shell.read("t.csv") == Some(expected));
    assert_eq!(fs::read_dir(&shell.directory).unwrap().count(), 1);
}

#[test]
fn without_a_cluster_it_says_how_to_start_one() {
    let shell = Shell::new();
    block_on(shell.cluster.role(howdah::Role::Master).kill()).unwrap();
    shell.fails("scan t", 5, "howdah up");
}

import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import org.apache.hadoop.hbase.client.Get;
import org.apache.hadoop.hbase.client.Result;
import org.apache.hadoop.hbase.client.ResultScanner;
import org.apache.hadoop.hbase.client.Scan;
import org.apache.hadoop.hbase.client.Table;

/** A Get of `row`, or a scan if that is null. Any of its options, and its filter, can be left out. */
record RandomRead(String row, List<Option> options, RandomFilter filter) implements Side.Call {
  static final Option RAW = new Option("raw", scan -> scan.setRaw(true));
  /** Every cell that is stored. */
  static final RandomRead EVERYTHING =
      new RandomRead(null, List.of(RAW, new Option("all versions", Scan::readAllVersions)), null);

  interface Setter {
    void set(Scan scan) throws IOException;
  }

  record Option(String name, Setter setter) {
    @Override
    public String toString() {
      return name;
    }
  }

  static RandomRead draw(Dice dice) {
    String row = dice.oneIn(3) ? dice.row() : null;
    // In a raw scan Apache can seek for ever for the column after the empty qualifier.
    boolean raw = row == null && dice.oneIn(6) && !dice.emptyQualifier;
    boolean reversed = row == null && dice.oneIn(3);
    // A family's markers have the empty qualifier, where Apache's "next column" depends on where a cell is stored.
    RandomFilter filter = dice.emptyQualifier || dice.oneIn(3) ? null
        : raw ? RandomFilter.ofRows(dice, reversed) : RandomFilter.draw(dice, 3, reversed);
    // A raw scan names no columns. With named columns Apache's PrefixFilter can fail on a cell made up for a seek.
    boolean wholeFamilies = raw || String.valueOf(filter).contains("RowPrefix");
    List<Option> options = new ArrayList<>(selection(dice, wholeFamilies));
    if (raw) {
      options.add(RAW);
    }
    if (row == null) {
      options.addAll(course(dice, reversed, filter != null && filter.build().hasFilterRow()));
    }
    return new RandomRead(row, options, filter);
  }

  /** The options that a Get has too. */
  private static List<Option> selection(Dice dice, boolean wholeFamilies) {
    List<Option> options = new ArrayList<>();
    for (int count = dice.oneIn(2) ? 0 : 1 + dice.below(4); count > 0; count--) {
      String family = dice.family();
      String qualifier = dice.qualifier();
      options.add(wholeFamilies || dice.oneIn(2)
          ? new Option("family " + family, scan -> scan.addFamily(Dice.bytes(family)))
          : new Option("column " + family + ":" + qualifier,
              scan -> scan.addColumn(Dice.bytes(family), Dice.bytes(qualifier))));
    }
    int versions = dice.of(List.of(1, 1, 2, 3, 100));
    options.add(new Option("versions " + versions, scan -> scan.readVersions(versions)));
    if (dice.oneIn(4)) {
      long[] range = dice.timeRange(0);
      options.add(new Option("times " + Dice.shown(range), scan -> scan.setTimeRange(range[0], range[1])));
    }
    if (dice.oneIn(10)) {
      long[] range = dice.timeRange(0);
      String family = dice.family();
      options.add(new Option("times of " + family + " " + Dice.shown(range),
          scan -> scan.setColumnFamilyTimeRange(Dice.bytes(family), range[0], range[1])));
    }
    if (dice.oneIn(10)) {
      int limit = dice.below(4);
      options.add(new Option("family limit " + limit, scan -> scan.setMaxResultsPerColumnFamily(limit)));
    }
    if (dice.oneIn(10)) {
      int offset = 1 + dice.below(3);
      options.add(new Option("family offset " + offset, scan -> scan.setRowOffsetPerColumnFamily(offset)));
    }
    return options;
  }

  /** Where a scan goes, and in what pieces. */
  private static List<Option> course(Dice dice, boolean reversed, boolean needsWholeRows) {
    List<Option> options = new ArrayList<>();
    if (reversed) {
      options.add(new Option("reversed", scan -> scan.setReversed(true).setLoadColumnFamiliesOnDemand(false)));
    }
    if (dice.oneIn(2)) {
      Span span = Span.draw(dice, dice::bound);
      options.add(new Option("rows " + span, scan -> {
        if (scan.isReversed()) {
          scan.withStartRow(Dice.bytes(span.high()), span.hasHigh()).withStopRow(Dice.bytes(span.low()), span.hasLow());
        } else {
          scan.withStartRow(Dice.bytes(span.low()), span.hasLow()).withStopRow(Dice.bytes(span.high()), span.hasHigh());
        }
      }));
    }
    int batch = 1 + dice.below(8);
    int limit = 1 + dice.below(5);
    int caching = 1 + dice.below(4);
    int bytes = dice.of(List.of(1, 500, 2000));
    boolean batched = dice.oneIn(6) && !needsWholeRows;
    if (batched) {
      options.add(new Option("batch " + batch, scan -> scan.setBatch(batch)));
    }
    // With batches, Apache can end a row short of the limit.
    if (dice.oneIn(5) && !batched) {
      options.add(new Option("limit " + limit, scan -> scan.setLimit(limit)));
    }
    if (dice.oneIn(5)) {
      options.add(new Option("caching " + caching, scan -> scan.setCaching(caching)));
    }
    if (dice.oneIn(8)) {
      options.add(new Option("bytes " + bytes, scan -> scan.setMaxResultSize(bytes)));
    }
    if (dice.oneIn(6)) {
      options.add(new Option("partials", scan -> scan.setAllowPartialResults(true)));
    }
    return options;
  }

  @Override
  public List<String> run(Table table) throws IOException {
    Scan scan = new Scan();
    for (Option option : options) {
      option.setter.set(scan);
    }
    if (filter != null) {
      scan.setFilter(filter.build());
    }
    if (row != null) {
      List<String> words = Answers.words(table.get(get(scan)));
      words.add("exists=" + table.exists(get(scan)));
      return words;
    }
    List<String> words = new ArrayList<>();
    try (ResultScanner scanner = table.getScanner(scan)) {
      for (Result result = scanner.next(); result != null; result = scanner.next()) {
        words.addAll(Answers.words(result));
        // Where a row is cut for its size is each server's own affair.
        if (!scan.getAllowPartialResults()) {
          words.add("|");
        }
      }
    }
    return words;
  }

  private Get get(Scan scan) throws IOException {
    Get get = new Get(Dice.bytes(row)).readVersions(scan.getMaxVersions()).setFilter(scan.getFilter())
        .setTimeRange(scan.getTimeRange().getMin(), scan.getTimeRange().getMax())
        .setMaxResultsPerColumnFamily(scan.getMaxResultsPerColumnFamily())
        .setRowOffsetPerColumnFamily(scan.getRowOffsetPerColumnFamily());
    get.getFamilyMap().putAll(scan.getFamilyMap());
    scan.getColumnFamilyTimeRange()
        .forEach((family, range) -> get.setColumnFamilyTimeRange(family, range.getMin(), range.getMax()));
    return get;
  }

  /** Each read that is one cut smaller. */
  List<RandomRead> simpler() {
    List<RandomRead> reads = new ArrayList<>();
    if (filter != null) {
      reads.add(new RandomRead(row, options, null));
      filter.simpler().forEach(simpler -> reads.add(new RandomRead(row, options, simpler)));
    }
    for (Option option : options) {
      reads.add(new RandomRead(row, options.stream().filter(other -> other != option).toList(), filter));
    }
    return reads;
  }

  @Override
  public String toString() {
    return (row == null ? "scan " : "get " + row + " ") + options + (filter == null ? "" : " " + filter);
  }
}

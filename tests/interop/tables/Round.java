import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.SplittableRandom;
import java.util.TreeSet;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.apache.hadoop.hbase.Cell;
import org.apache.hadoop.hbase.CellComparator;
import org.apache.hadoop.hbase.KeepDeletedCells;
import org.apache.hadoop.hbase.TableName;
import org.apache.hadoop.hbase.client.ColumnFamilyDescriptorBuilder;
import org.apache.hadoop.hbase.client.Connection;
import org.apache.hadoop.hbase.client.TableDescriptor;
import org.apache.hadoop.hbase.client.TableDescriptorBuilder;
import org.apache.hadoop.hbase.io.compress.Compression.Algorithm;
import org.apache.hadoop.hbase.regionserver.BloomType;

/** The calls of one seed, on a new table in each cluster. */
final class Round {
  private static final int MOST_DIFFERENCES = 6;
  private static final int WORDS_SHOWN = 8;

  private final long seed;
  private final boolean emptyQualifier;
  private final boolean compacts;
  private final Map<String, Integer> counts;
  private final Side howdah;
  private final Side apache;
  private final List<String> history = new ArrayList<>();
  private int step;
  private int differences;

  Round(Connection howdah, Connection apache, long seed, Map<String, Integer> counts) throws IOException {
    this.seed = seed;
    this.emptyQualifier = seed % 4 == 0;
    this.counts = counts;
    TableName name = TableName.valueOf("seed" + seed + "_" + System.currentTimeMillis());
    this.howdah = new Side("Howdah", howdah, schema(name, true));
    TableDescriptor schema = schema(name, false);
    this.apache = new Side("Apache", apache, schema);
    // Like a raw scan, a compaction of Apache's that keeps markers can seek for ever past the empty qualifier.
    this.compacts = !emptyQualifier
        || Stream.of(schema.getColumnFamilies()).allMatch(family -> family.getKeepDeletedCells() == KeepDeletedCells.FALSE);
  }

  /** Apache's answers do not depend on its codecs, and some of those need native libraries. */
  private TableDescriptor schema(TableName name, boolean compressed) {
    Dice dice = new Dice(seed, emptyQualifier);
    // Neither compacts unless it is told to.
    TableDescriptorBuilder table = TableDescriptorBuilder.newBuilder(name)
        .setValue("hbase.hstore.compaction.min", "1000").setValue("hbase.hstore.blockingStoreFiles", "1000");
    for (String family : Dice.FAMILIES) {
      int versions = dice.of(List.of(1, 2, 3, 5));
      Algorithm codec = dice.of(List.of(Algorithm.NONE, Algorithm.GZ, Algorithm.SNAPPY, Algorithm.LZ4, Algorithm.ZSTD));
      ColumnFamilyDescriptorBuilder builder = ColumnFamilyDescriptorBuilder.newBuilder(Dice.bytes(family))
          .setMaxVersions(versions).setBlocksize(dice.oneIn(3) ? 65536 : 1024)
          .setCompressionType(compressed ? codec : Algorithm.NONE)
          .setKeepDeletedCells(dice.oneIn(2) ? KeepDeletedCells.FALSE : dice.of(List.of(KeepDeletedCells.values())))
          .setBloomFilterType(dice.of(List.of(BloomType.NONE, BloomType.ROW, BloomType.ROWCOL)));
      if (dice.oneIn(2)) {
        builder.setTimeToLive(Dice.HOUR_MILLIS / 1000).setMinVersions(dice.below(versions));
      }
      table.setColumnFamily(builder.build());
    }
    return table.build();
  }

  /** Says whether the two agreed throughout. Once they store different cells, the round ends. */
  boolean play(int steps) throws IOException, InterruptedException {
    SplittableRandom seeds = new SplittableRandom(seed);
    boolean storeTheSame = true;
    for (step = 1; step <= steps && storeTheSame && differences < MOST_DIFFERENCES; step++) {
      long stepSeed = seeds.nextLong();
      int kind = seeds.nextInt(200);
      if (kind < 3) {
        storeTheSame = compareStores() && rewrite(kind == 0 && compacts);
      } else if (kind < 80) {
        storeTheSame = write(stepSeed);
      } else if (!read(RandomRead.draw(new Dice(stepSeed, emptyQualifier)))) {
        storeTheSame = compareStores();
      }
    }
    return storeTheSame && compareStores() && differences == 0;
  }

  private boolean rewrite(boolean compact) throws IOException, InterruptedException {
    if (compact) {
      howdah.compact();
      apache.compact();
    } else {
      flush();
    }
    history.add(step + (compact ? " compact" : " flush"));
    counts.merge(compact ? "compactions" : "flushes", 1, Integer::sum);
    return compareStores();
  }

  /** Apache's flush drops markers that may hide cells in older files, and Howdah's does not. So they are put back. */
  private void flush() throws IOException {
    List<Cell> before = apache.markers();
    howdah.flush();
    apache.flush();
    apache.write(keptOnlyByHowdah(before));
    apache.flush();
    // No file of Apache's takes an expired marker, so both hold those in memory.
    List<Cell> expired = keptOnlyByHowdah(before);
    howdah.write(expired);
    apache.write(expired);
  }

  private List<Cell> keptOnlyByHowdah(List<Cell> apachesBefore) throws IOException {
    List<String> surplus = new ArrayList<>(howdah.markers().stream().map(Answers::shown).toList());
    Set<Cell> dropped = new TreeSet<>(CellComparator.getInstance());
    dropped.addAll(apachesBefore);
    for (Cell kept : apache.markers()) {
      surplus.remove(Answers.shown(kept));
      dropped.remove(kept);
    }
    return dropped.stream().filter(marker -> surplus.remove(Answers.shown(marker))).toList();
  }

  private boolean write(long stepSeed) throws IOException, InterruptedException {
    RandomWrite write = new RandomWrite(new Dice(stepSeed, emptyQualifier));
    history.add(step + " " + write);
    counts.merge("writes", 1, Integer::sum);
    List<String> ours = howdah.answer(write);
    List<String> theirs = apache.answer(new RandomWrite(new Dice(stepSeed, emptyQualifier)));
    if (!ours.equals(theirs)) {
      report(write, ours, theirs, true);
    }
    return ours.equals(theirs);
  }

  private boolean read(RandomRead read) throws InterruptedException {
    List<String> ours = howdah.answer(read);
    counts.merge(ours.stream().anyMatch(word -> word.contains("@")) ? "reads with cells" : "other reads", 1, Integer::sum);
    if (ours.equals(apache.answer(read))) {
      return true;
    }
    RandomRead simplest = simplest(read);
    report(simplest, howdah.answer(simplest), apache.answer(simplest), false);
    return false;
  }

  private RandomRead simplest(RandomRead read) throws InterruptedException {
    for (RandomRead simpler : read.simpler()) {
      if (!howdah.answer(simpler).equals(apache.answer(simpler))) {
        return simplest(simpler);
      }
    }
    return read;
  }

  private boolean compareStores() throws InterruptedException {
    List<String> ours = howdah.answer(RandomRead.EVERYTHING);
    List<String> theirs = apache.answer(RandomRead.EVERYTHING);
    if (!ours.equals(theirs)) {
      report("what is stored", ours, theirs, true);
    }
    return ours.equals(theirs);
  }

  /** Shows where the answers part, and what each cluster stores in that row and family. */
  private void report(Object call, List<String> ours, List<String> theirs, boolean withHistory)
      throws InterruptedException {
    differences++;
    int same = 0;
    while (same < Math.min(ours.size(), theirs.size()) && ours.get(same).equals(theirs.get(same))) {
      same++;
    }
    List<String> lines = new ArrayList<>(List.of("DIFFERENT at seed " + seed + " step " + step + ": " + call));
    lines.add("  both:   " + String.join(" ", ours.subList(Math.max(0, same - WORDS_SHOWN / 2), same)));
    List<List<String>> rests = List.of(ours.stream().skip(same).limit(WORDS_SHOWN).toList(),
        theirs.stream().skip(same).limit(WORDS_SHOWN).toList());
    lines.add("  Howdah: " + String.join(" ", rests.get(0)) + howdah.cause);
    lines.add("  Apache: " + String.join(" ", rests.get(1)) + apache.cause);
    List<String> places = rests.stream().flatMap(rest -> rest.stream().filter(word -> word.contains("@")).limit(1))
        .map(cell -> cell.substring(0, cell.indexOf(':') + 1)).distinct().toList();
    for (String place : places) {
      String[] rowAndFamily = place.split("[/:]");
      lines.add("  " + schema(TableName.valueOf("t"), true).getColumnFamily(Dice.bytes(rowAndFamily[1]))
          .toStringCustomizedValues());
      lines.add("  Apache stores " + place + stored(apache, place));
      if (withHistory) {
        lines.add("  Howdah stores " + place + stored(howdah, place));
        history.stream().filter(line -> line.contains(" " + rowAndFamily[0] + "/") || !line.contains("/"))
            .forEach(line -> lines.add("    " + line));
      }
    }
    System.out.println(String.join("\n", lines));
  }

  private static String stored(Side side, String place) throws InterruptedException {
    return side.answer(RandomRead.EVERYTHING).stream().filter(cell -> cell.startsWith(place))
        .map(cell -> " " + cell.substring(place.length())).collect(Collectors.joining());
  }
}

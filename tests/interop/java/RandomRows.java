import static org.apache.hadoop.hbase.util.Bytes.toBytes;

import java.io.IOException;
import java.util.Random;
import org.apache.hadoop.hbase.KeepDeletedCells;
import org.apache.hadoop.hbase.client.Connection;
import org.apache.hadoop.hbase.client.Delete;
import org.apache.hadoop.hbase.client.Put;
import org.apache.hadoop.hbase.client.Scan;
import org.apache.hadoop.hbase.client.Table;

/**
 * Makes seeded puts and deletes, and prints what seeded scans give between them. Arguments: the way in, and how many
 * steps come between flushes.
 */
public final class RandomRows {
  private static final int STEPS = 4000;
  private static final int TIMES = 12;
  private static final int HOUR_MILLIS = 3_600_000;
  private static final String[] FAMILIES = {"one", "three", "kept", "expiring"};
  private static final String[] LASTING_FAMILIES = {"one", "three", "kept"};
  private static final String[] QUALIFIERS = {"", "a", "b"};

  private final Random random = new Random(1);
  /** The timestamps lie an hour apart, and the older half has expired in the family that expires. */
  private final long earliest = System.currentTimeMillis() - (long) TIMES * HOUR_MILLIS;

  private RandomRows() {}

  public static void main(String[] args) throws IOException {
    RandomRows steps = new RandomRows();
    try (Connection connection = Tables.connect(args[0]);
        Table table = Rows.create(connection, "random", Rows.family("one"), Rows.family("three").setMaxVersions(3),
            Rows.family("kept").setMaxVersions(3).setKeepDeletedCells(KeepDeletedCells.TRUE),
            Rows.family("expiring").setMaxVersions(3).setMinVersions(1).setTimeToLive(6 * 3600 + 1800))) {
      for (int step = 1; step <= STEPS; step++) {
        steps.take(table, step);
        if (step % Integer.parseInt(args[1]) == 0) {
          Rows.flush(connection, table);
        }
      }
    }
  }

  private void take(Table table, int step) throws IOException {
    // The rows move on, or markers would soon hide everything.
    byte[] row = toBytes(String.format("r%03d", step / 100 + random.nextInt(2)));
    byte[] family = pick(FAMILIES);
    byte[] qualifier = pick(QUALIFIERS);
    long time = time(random.nextInt(TIMES));
    switch (random.nextInt(30)) {
      case 0 -> table.delete(new Delete(row).addColumn(family, qualifier, time));
      case 1 -> table.delete(new Delete(row).addColumns(family, qualifier, time));
      case 2 -> table.delete(new Delete(row).addFamilyVersion(family, time));
      case 3 -> table.delete(new Delete(row).addFamily(family, time));
      case 4, 5, 6, 7, 8, 9 -> System.out.println(step + " " + Rows.shown(table, scan(row, family, qualifier)));
      default -> table.put(new Put(row).addColumn(family, qualifier, time, toBytes("v" + step)));
    }
  }

  private Scan scan(byte[] row, byte[] family, byte[] qualifier) throws IOException {
    Scan scan = new Scan().withStartRow(row).readVersions(1 + random.nextInt(4));
    if (random.nextBoolean()) {
      int from = random.nextInt(TIMES);
      scan.setTimeRange(time(from), time(from + 1 + random.nextInt(TIMES)));
    }
    return switch (random.nextInt(3)) {
      case 0 -> scan.addFamily(family);
      // Not the family that expires: of a named column Apache returns one expired version beyond the minimum.
      case 1 -> scan.addColumn(pick(LASTING_FAMILIES), qualifier).addColumn(pick(LASTING_FAMILIES), pick(QUALIFIERS));
      default -> scan;
    };
  }

  private long time(int hour) {
    return earliest + (long) hour * HOUR_MILLIS;
  }

  private byte[] pick(String[] names) {
    return toBytes(names[random.nextInt(names.length)]);
  }
}

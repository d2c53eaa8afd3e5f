import java.util.function.Supplier;
import org.apache.hadoop.hbase.filter.ColumnRangeFilter;
import org.apache.hadoop.hbase.filter.MultiRowRangeFilter.RowRange;
import org.apache.hadoop.hbase.util.Bytes;

/** A range of keys. An empty end is open. */
record Span(String low, boolean hasLow, String high, boolean hasHigh) {
  static Span draw(Dice dice, Supplier<String> key) {
    String one = key.get();
    String other = key.get();
    int order = Bytes.compareTo(Dice.bytes(one), Dice.bytes(other));
    String low = dice.oneIn(6) ? "" : order < 0 ? one : other;
    String high = dice.oneIn(6) ? "" : order < 0 ? other : one;
    return new Span(low, order == 0 || dice.oneIn(2), high, order == 0 || dice.oneIn(2));
  }

  RowRange rows() {
    return new RowRange(Dice.bytes(low), hasLow, Dice.bytes(high), hasHigh);
  }

  ColumnRangeFilter columns() {
    return new ColumnRangeFilter(low.isEmpty() ? null : Dice.bytes(low), hasLow,
        high.isEmpty() ? null : Dice.bytes(high), hasHigh);
  }

  @Override
  public String toString() {
    return (hasLow ? "[" : "(") + low + ".." + high + (hasHigh ? "]" : ")");
  }
}

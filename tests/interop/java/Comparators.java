import java.io.IOException;
import java.math.BigDecimal;
import java.math.BigInteger;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import java.util.function.Supplier;
import java.util.regex.Pattern;
import java.util.regex.PatternSyntaxException;
import org.apache.hadoop.hbase.CompareOperator;
import org.apache.hadoop.hbase.DoNotRetryIOException;
import org.apache.hadoop.hbase.client.Connection;
import org.apache.hadoop.hbase.client.Get;
import org.apache.hadoop.hbase.client.Put;
import org.apache.hadoop.hbase.client.Result;
import org.apache.hadoop.hbase.client.Table;
import org.apache.hadoop.hbase.filter.BigDecimalComparator;
import org.apache.hadoop.hbase.filter.BinaryComponentComparator;
import org.apache.hadoop.hbase.filter.BitComparator;
import org.apache.hadoop.hbase.filter.ByteArrayComparable;
import org.apache.hadoop.hbase.filter.LongComparator;
import org.apache.hadoop.hbase.filter.RegexStringComparator;
import org.apache.hadoop.hbase.filter.SubstringComparator;
import org.apache.hadoop.hbase.filter.ValueFilter;
import org.apache.hadoop.hbase.shaded.protobuf.ProtobufUtil;
import org.apache.hadoop.hbase.util.Bytes;

/**
 * Runs random comparators on the server and, with hbase-client's own classes, here. It prints each disagreement and
 * refusal, and at last how many values passed. Arguments: the way in, a seed, and how many patterns to try.
 */
public final class Comparators {
  private static final int VALUES = 100;
  private static final String[] LETTERS = {
    "a", "a", "b", "A", "B", "1", "_", " ", "-", ".", "\n", "\r", "\t", "\u00e9", "\u00c9", "\u2028", "\u0663",
  };
  private static final String[] ATOMS = {
    "a", "b", "A", "1", " ", "-", "\u00e9", ".", "\\.", "\\n", "\\r", "\\d", "\\D", "\\w", "\\W", "\\s", "\\S", "\\h",
    "\\v", "\\x41", "\\u00c9", "\\0141", "\\Qa.\\E", "[ab]", "[^a]", "[A-a]", "[\\w-]", "[^\\d\\s]", "[a-z&&[^b]]",
    "[\u00e0-\u00ef1]", "\\p{L}", "\\p{Lower}", "\\P{Alpha}", "\\p{Punct}", "\\p{IsAlphabetic}", "\\pN",
  };
  private static final String[] MARKS = {
    "^", "$", "\\A", "\\z", "\\Z", "\\b", "\\B", "|", "(?i)", "(?-s)", "(?m)", "(?<=a)", "(?<![bB])", "(?-i:(.)\\1)",
  };
  private static final String[] GROUPS = {"(", "(?:", "(?=", "(?!", "(?>", "(?i:"};
  private static final String[] REPEATS = {"", "", "", "", "*", "+", "?", "*?", "++", "?+", "{2}", "{1,2}"};
  private static final int[] FLAGS = {
    Pattern.CASE_INSENSITIVE, Pattern.DOTALL, Pattern.MULTILINE, Pattern.UNIX_LINES, Pattern.UNICODE_CASE,
    Pattern.UNICODE_CHARACTER_CLASS, Pattern.COMMENTS,
  };

  private final Random random;
  private final Table table;
  private int passed;

  private Comparators(long seed, Table table) {
    this.random = new Random(seed);
    this.table = table;
  }

  public static void main(String[] args) throws IOException {
    try (Connection connection = Tables.connect(args[0]);
        Table table = Rows.create(connection, "comparators" + args[1], Rows.family("f"))) {
      Comparators test = new Comparators(Long.parseLong(args[1]), table);
      test.run(Integer.parseInt(args[2]));
      System.out.println(test.passed);
    }
  }

  private void run(int patterns) throws IOException {
    Supplier<byte[]> texts = () -> Bytes.toBytes(text(5));
    Supplier<byte[]> longs = () -> Bytes.toBytes(smallLong());
    tryOn("patterns", texts, patterns, this::regex);
    tryOn("substrings", texts, 30, () -> new SubstringComparator(text(3)));
    tryOn("decimals", () -> Bytes.toBytes(decimal()), 50, () -> new BigDecimalComparator(decimal()));
    tryOn("longs", longs, 20, () -> new LongComparator(smallLong()));
    tryOn("bits", longs, 20, () -> new BitComparator(longs.get(), pick(BitComparator.BitwiseOp.values())));
    tryOn("components", longs, 20, () -> new BinaryComponentComparator(new byte[] {-1, 0}, random.nextInt(7)));
  }

  private void tryOn(String row, Supplier<byte[]> value, int rounds, Supplier<ByteArrayComparable> comparators)
      throws IOException {
    List<byte[]> values = new ArrayList<>();
    Put put = new Put(Bytes.toBytes(row));
    for (int index = 0; index < VALUES; index++) {
      values.add(value.get());
      put.addColumn(Tables.FAMILY, Bytes.toBytes(index), values.get(index));
    }
    table.put(put);
    for (int round = 0; round < rounds; round++) {
      ByteArrayComparable comparator = comparators.get();
      boolean asksLess = !row.equals("patterns") && random.nextBoolean();
      CompareOperator operator = asksLess ? CompareOperator.LESS : CompareOperator.EQUAL;
      String shown = Bytes.toStringBinary(comparator.toByteArray());
      try {
        Result result = table.get(new Get(put.getRow()).setFilter(new ValueFilter(operator, comparator)));
        passed += result.size();
        // A pattern travels with the flags that hold at its end, so Apache's server judges by this one.
        ByteArrayComparable received = ProtobufUtil.toComparator(ProtobufUtil.toComparator(comparator));
        for (int index = 0; index < VALUES; index++) {
          int order = received.compareTo(values.get(index));
          boolean expected = asksLess ? order > 0 : order == 0;
          if (result.containsColumn(Tables.FAMILY, Bytes.toBytes(index)) != expected) {
            System.out.println(shown + " should be " + expected + " for " + Bytes.toStringBinary(values.get(index)));
            break;
          }
        }
      } catch (DoNotRetryIOException refusal) {
        System.out.println(shown + " is refused: " + refusal.getMessage().lines().findFirst().orElse(""));
      }
    }
  }

  private <T> T pick(T[] choices) {
    return choices[random.nextInt(choices.length)];
  }

  private String text(int bound) {
    StringBuilder text = new StringBuilder();
    for (int left = random.nextInt(bound); left > 0; left--) {
      text.append(pick(LETTERS));
    }
    return text.toString();
  }

  private long smallLong() {
    return (long) (random.nextInt(9) - 4) << 8 * random.nextInt(8);
  }

  private BigDecimal decimal() {
    BigInteger digits = BigInteger.valueOf(random.nextInt(7) - 3).multiply(BigInteger.TEN.pow(random.nextInt(30)));
    return new BigDecimal(digits, random.nextInt(40) - 10);
  }

  private ByteArrayComparable regex() {
    while (true) {
      int flags = 0;
      for (int flag : FLAGS) {
        flags |= random.nextInt(4) == 0 ? flag : 0;
      }
      try {
        return new RegexStringComparator(pattern(2), flags);
      } catch (PatternSyntaxException notJava) {
        // No client could send it, so draw another.
      }
    }
  }

  private String pattern(int depth) {
    StringBuilder pattern = new StringBuilder();
    for (int left = 1 + random.nextInt(3); left > 0; left--) {
      int kind = random.nextInt(8);
      if (kind < 2) {
        pattern.append(pick(MARKS));
      } else {
        pattern.append(kind == 2 && depth > 0 ? pick(GROUPS) + pattern(depth - 1) + ")" : pick(ATOMS));
        pattern.append(pick(REPEATS));
      }
    }
    return pattern.toString();
  }
}

import java.math.BigDecimal;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import java.util.TreeSet;
import java.util.function.Function;
import java.util.function.Supplier;
import java.util.function.UnaryOperator;
import org.apache.hadoop.hbase.CompareOperator;
import org.apache.hadoop.hbase.filter.*;
import org.apache.hadoop.hbase.util.Bytes;
import org.apache.hadoop.hbase.util.Pair;

/** A tree of filters that can be shown, made afresh, and made simpler. */
record RandomFilter(String name, Function<List<Filter>, Filter> make, List<RandomFilter> children) {
  private static final List<CompareOperator> OPERATORS = List.of(CompareOperator.LESS, CompareOperator.LESS_OR_EQUAL,
      CompareOperator.EQUAL, CompareOperator.NOT_EQUAL, CompareOperator.GREATER_OR_EQUAL, CompareOperator.GREATER);

  private record Test(String name, CompareOperator operator, ByteArrayComparable comparator) {
    @Override
    public String toString() {
      return operator + " " + name;
    }
  }

  static RandomFilter draw(Dice dice, int depth, boolean reversed) {
    Supplier<RandomFilter> child = () -> draw(dice, depth - 1, reversed);
    return switch (depth == 0 ? -1 : dice.below(12)) {
      case 0, 1, 2 -> new RandomFilter("All", all -> new FilterList(all), fuzzyOnlyFirst(dice.upTo(3, child)));
      case 3, 4, 5 ->
        new RandomFilter("Any", any -> new FilterList(FilterList.Operator.MUST_PASS_ONE, any), dice.upTo(3, child));
      case 6 -> wrapped("Skip", SkipFilter::new, child.get(), reversed);
      case 7 -> wrapped("While", WhileMatchFilter::new, child.get(), reversed);
      default -> dice.oneIn(3) ? ofRows(dice, reversed) : dice.oneIn(2) ? ofColumns(dice) : ofValues(dice);
    };
  }

  /** Apache fails on the missing hint of a FuzzyRowFilter that has ended, if an earlier filter of the list has one. */
  private static List<RandomFilter> fuzzyOnlyFirst(List<RandomFilter> filters) {
    return filters.stream().filter(one -> one == filters.get(0) || !one.toString().contains("Fuzzy")).toList();
  }

  private static RandomFilter wrapped(String name, UnaryOperator<Filter> wrap, RandomFilter child, boolean reversed) {
    // Both servers fail this, and Apache then leaks the scanner.
    boolean fails = name.equals("Skip") && child.toString().contains("MultiRowRange");
    // Apache does not tell a wrapped filter that the scan is reversed.
    boolean misled = reversed && child.toString().matches(".*(InclusiveStop|RowPrefix|Fuzzy|MultiRowRange).*");
    // Apache ends a scan at the key of a deleted row, until that is compacted away.
    boolean seesDeletedRows = name.equals("While") && child.toString().matches(".*\\bRow\\(.*");
    return fails || misled || seesDeletedRows ? child
        : new RandomFilter(name, one -> wrap.apply(one.get(0)), List.of(child));
  }

  Filter build() {
    return make.apply(children.stream().map(RandomFilter::build).toList());
  }

  /** Each tree that is one cut smaller. */
  List<RandomFilter> simpler() {
    List<RandomFilter> trees = new ArrayList<>(children);
    for (int index = 0; index < children.size(); index++) {
      List<RandomFilter> fewer = new ArrayList<>(children);
      RandomFilter child = fewer.remove(index);
      if (!fewer.isEmpty()) {
        trees.add(new RandomFilter(name, make, fewer));
      }
      for (RandomFilter simplerChild : child.simpler()) {
        List<RandomFilter> changed = new ArrayList<>(children);
        changed.set(index, simplerChild);
        trees.add(new RandomFilter(name, make, changed));
      }
    }
    return trees;
  }

  @Override
  public String toString() {
    return children.isEmpty() ? name : name + children;
  }

  /** A filter that looks only at row keys. */
  static RandomFilter ofRows(Dice dice, boolean reversed) {
    String bound = dice.bound();
    int number = dice.below(4);
    switch (dice.below(7)) {
      case 0:
        Test test = test(dice, bound);
        return leaf(() -> new RowFilter(test.operator, test.comparator), "Row", test);
      case 1:
        // Apache reads past the end of a short row, so no prefix is longer than the shortest.
        // In reverse it never returns from a row that is the prefix with its last byte raised by one.
        String prefix = bound.length() > 2 ? "b" : reversed ? bound.substring(0, 1) : bound;
        return leaf(() -> new PrefixFilter(Dice.bytes(prefix)), "RowPrefix", prefix);
      case 2:
        return leaf(() -> new InclusiveStopFilter(Dice.bytes(bound)), "InclusiveStop", bound);
      case 3:
        return leaf(() -> new PageFilter(number), "Page", number);
      case 4:
        // Only the two chances that leave nothing to chance.
        return leaf(() -> new RandomRowFilter(number == 0 ? -1 : 2), "RandomRow", number > 0);
      case 5:
        // In reverse Apache never returns from a row that is a pattern with its last fixed byte raised by one.
        List<String> choices = reversed ? List.of("c2", "c?")
            : List.of("?0", "?1", "a?", "b?", "c2", "??", "?00", "b");
        List<String> patterns = dice.upTo(2, () -> dice.of(choices));
        return leaf(() -> new FuzzyRowFilter(patterns.stream().map(RandomFilter::fuzzy).toList()), "Fuzzy", patterns);
      default:
        List<Span> spans = dice.upTo(3, () -> Span.draw(dice, dice::bound));
        return leaf(() -> new MultiRowRangeFilter(new ArrayList<>(spans.stream().map(Span::rows).toList())),
            "MultiRowRange", spans);
    }
  }

  private static RandomFilter ofColumns(Dice dice) {
    String qualifier = dice.qualifier();
    int limit = dice.below(4);
    int offset = dice.below(3);
    List<String> qualifiers = dice.upTo(3, dice::qualifier).stream().distinct().toList();
    byte[][] names = qualifiers.stream().map(Dice::bytes).toArray(byte[][]::new);
    switch (dice.below(11)) {
      case 0:
        Test ofFamily = test(dice, dice.family());
        return leaf(() -> new FamilyFilter(ofFamily.operator, ofFamily.comparator), "Family", ofFamily);
      case 1:
        Test test = test(dice, qualifier);
        return leaf(() -> new QualifierFilter(test.operator, test.comparator), "Qualifier", test);
      case 2:
        return leaf(() -> new ColumnPrefixFilter(Dice.bytes(qualifier)), "ColumnPrefix", qualifier);
      case 3:
        return leaf(() -> new MultipleColumnPrefixFilter(names), "MultipleColumnPrefix", qualifiers);
      case 4:
        Span span = Span.draw(dice, dice::qualifier);
        return leaf(span::columns, "ColumnRange", span);
      case 5:
        return leaf(() -> new ColumnCountGetFilter(limit), "ColumnCountGet", limit);
      case 6:
        return leaf(() -> new ColumnPaginationFilter(limit, offset), "ColumnPagination", limit, offset);
      case 7:
        return leaf(() -> new ColumnPaginationFilter(limit, Dice.bytes(qualifier)), "ColumnPagination", limit, qualifier);
      case 8:
        return leaf(FirstKeyOnlyFilter::new, "FirstKeyOnly");
      case 9:
        return leaf(() -> firstMatching(names), "FirstKeyValueMatchingQualifiers", qualifiers);
      default:
        List<Long> times = dice.upTo(3, dice::time);
        return leaf(() -> new TimestampsFilter(times, offset == 0), "Timestamps",
            times.stream().map(Dice::shown).toList(), offset == 0);
    }
  }

  private static RandomFilter ofValues(Dice dice) {
    String familyName = dice.family();
    String name = dice.qualifier();
    String column = familyName + ":" + name;
    byte[] family = Dice.bytes(familyName);
    byte[] qualifier = Dice.bytes(name);
    Test ofAny = test(dice, dice.value(name));
    Test test = name.equals(Dice.COUNTER) ? numberTest(dice) : ofAny;
    boolean first = dice.oneIn(2);
    boolean second = dice.oneIn(2);
    Function<SingleColumnValueFilter, Filter> withFlags = filter -> {
      filter.setFilterIfMissing(first);
      filter.setLatestVersionOnly(second);
      return filter;
    };
    String flags = "ifMissing=" + first + " latestOnly=" + second;
    return switch (dice.below(8)) {
      case 0, 1 -> leaf(() -> new ValueFilter(ofAny.operator, ofAny.comparator), "Value", ofAny);
      case 2 -> leaf(() -> new KeyOnlyFilter(first), "KeyOnly", first);
      case 3 -> leaf(() -> new ColumnValueFilter(family, qualifier, test.operator, test.comparator), "ColumnValue",
          column, test);
      case 4 -> leaf(() -> withFlags.apply(new SingleColumnValueFilter(family, qualifier, test.operator, test.comparator)),
          "SingleColumnValue", column, test, flags);
      case 5 -> leaf(
          () -> withFlags.apply(new SingleColumnValueExcludeFilter(family, qualifier, test.operator, test.comparator)),
          "SingleColumnValueExclude", column, test, flags);
      case 6 -> leaf(() -> new DependentColumnFilter(family, qualifier, first), "DependentColumn", column, first);
      default -> leaf(() -> new DependentColumnFilter(family, qualifier, first, test.operator, test.comparator),
          "DependentColumn", column, first, test);
    };
  }

  private static Test test(Dice dice, String operand) {
    byte[] bytes = Dice.bytes(operand);
    CompareOperator any = dice.of(OPERATORS);
    CompareOperator equality = dice.oneIn(2) ? CompareOperator.EQUAL : CompareOperator.NOT_EQUAL;
    String pattern = dice.of(List.of("^[a-p]", "[01]$", "(?i)x.", "^.$", "q|y"));
    String part = dice.of(List.of("1", "X", "p", "a0"));
    BitComparator.BitwiseOp bits = dice.of(List.of(BitComparator.BitwiseOp.values()));
    return switch (dice.below(9)) {
      case 0 -> new Test("prefix " + operand, any, new BinaryPrefixComparator(bytes));
      case 1 -> new Test("regex " + pattern, equality, new RegexStringComparator(pattern));
      case 2 -> new Test("substring " + part, equality, new SubstringComparator(part));
      case 3 -> new Test(bits + " " + operand, equality, new BitComparator(bytes, bits));
      case 4 -> new Test("null", equality, new NullComparator());
      default -> new Test(operand, any, new BinaryComparator(bytes));
    };
  }

  /** These comparators read past the end of a short value in Apache, so they get only longs. */
  private static Test numberTest(Dice dice) {
    int number = dice.below(6) - 1;
    CompareOperator operator = dice.of(OPERATORS);
    return switch (dice.below(3)) {
      case 0 -> new Test("long " + number, operator, new LongComparator(number));
      case 1 -> new Test("decimal " + number, operator, new BigDecimalComparator(BigDecimal.valueOf(number)));
      default -> new Test("last byte " + number, operator, new BinaryComponentComparator(new byte[] {(byte) number}, 7));
    };
  }

  private static RandomFilter leaf(Supplier<Filter> make, String name, Object... arguments) {
    String shown = List.of(arguments).toString();
    return new RandomFilter(name + "(" + shown.substring(1, shown.length() - 1) + ")", none -> make.get(), List.of());
  }

  private static Pair<byte[], byte[]> fuzzy(String pattern) {
    byte[] wildcards = new byte[pattern.length()];
    for (int index = 0; index < wildcards.length; index++) {
      wildcards[index] = (byte) (pattern.charAt(index) == '?' ? 1 : 0);
    }
    return new Pair<>(Dice.bytes(pattern), wildcards);
  }

  @SuppressWarnings("deprecation")
  private static Filter firstMatching(byte[][] qualifiers) {
    Set<byte[]> sorted = new TreeSet<>(Bytes.BYTES_COMPARATOR);
    sorted.addAll(List.of(qualifiers));
    return new FirstKeyValueMatchingQualifiersFilter(sorted);
  }
}

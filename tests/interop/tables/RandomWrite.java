import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import org.apache.hadoop.hbase.Cell;
import org.apache.hadoop.hbase.CellBuilderFactory;
import org.apache.hadoop.hbase.CellBuilderType;
import org.apache.hadoop.hbase.CompareOperator;
import org.apache.hadoop.hbase.HConstants;
import org.apache.hadoop.hbase.client.*;
import org.apache.hadoop.hbase.io.TimeRange;

/** One call that writes: a single action, or a batch. The same dice make the same call again. */
final class RandomWrite implements Side.Call {
  private final Dice dice;
  private final StringBuilder text = new StringBuilder();
  private final List<Row> actions = new ArrayList<>();
  private final boolean batched;
  /** Whether the server's clock may be used. That needs a call in which Apache reads its clock only once. */
  private boolean clocked;

  RandomWrite(Dice dice) throws IOException {
    this.dice = dice;
    batched = dice.oneIn(5);
    clocked = !batched && dice.oneIn(4);
    text.append(batched ? "batch" : "");
    for (int count = batched ? 1 + dice.below(10) : 1; count > 0; count--) {
      actions.add(action(dice.row()));
    }
  }

  @Override
  public List<String> run(Table table) throws IOException, InterruptedException {
    if (batched) {
      Object[] results = new Object[actions.size()];
      try {
        table.batch(actions, results);
      } catch (RetriesExhaustedWithDetailsException someFailed) {
        // The results say which.
      }
      return Answers.words(results);
    }
    if (clocked) {
      // No two calls share a millisecond, on either server.
      Thread.sleep(2);
    }
    Row action = actions.get(0);
    if (action instanceof Put put) {
      table.put(put);
    } else if (action instanceof Delete delete) {
      table.delete(delete);
    } else if (action instanceof Increment increment) {
      return Answers.words(table.increment(increment));
    } else if (action instanceof Append append) {
      return Answers.words(table.append(append));
    } else if (action instanceof RowMutations mutations) {
      return Answers.words(table.mutateRow(mutations));
    } else {
      return Answers.words(table.checkAndMutate((CheckAndMutate) action));
    }
    return List.of();
  }

  private Row action(String row) throws IOException {
    text.append(" ").append(row).append("/");
    switch (dice.below(10)) {
      case 0:
        return mutations(row);
      case 1, 2:
        return conditional(row);
      case 3:
        if (batched) {
          text.append("get");
          return new Get(Dice.bytes(row));
        }
        return mutation(row);
      default:
        return mutation(row);
    }
  }

  private RowMutations mutations(String row) throws IOException {
    List<Mutation> mutations = new ArrayList<>(List.of(mutation(row)));
    // On Apache the later ones would not see the earlier, or be stamped after them. So they neither read nor use the clock.
    boolean wasClocked = clocked;
    clocked = false;
    for (int count = dice.below(4); count > 0; count--) {
      mutations.add(withOptions(dice.oneIn(4) ? delete(row) : put(row)));
    }
    clocked = wasClocked;
    return new RowMutations(Dice.bytes(row)).add(mutations);
  }

  private CheckAndMutate conditional(String row) throws IOException {
    CheckAndMutate.Builder check = CheckAndMutate.newBuilder(Dice.bytes(row));
    if (dice.oneIn(4) && !dice.emptyQualifier) {
      RandomFilter filter = RandomFilter.draw(dice, 0, false);
      text.append("if ").append(filter);
      check.ifMatches(filter.build());
    } else {
      String family = dice.family();
      String qualifier = dice.qualifier();
      String value = dice.oneIn(4) ? "" : dice.value(qualifier);
      CompareOperator operator = CompareOperator.values()[dice.below(CompareOperator.NO_OP.ordinal())];
      text.append(String.format("if '%s' %s %s:%s", value, operator, family, qualifier));
      check.ifMatches(Dice.bytes(family), Dice.bytes(qualifier), operator, Dice.bytes(value));
    }
    if (dice.oneIn(4)) {
      long[] range = dice.timeRange(0);
      text.append(" in ").append(Dice.shown(range));
      check.timeRange(TimeRange.between(range[0], range[1]));
    }
    text.append(" ");
    if (dice.oneIn(3)) {
      clocked = false;
      return check.build(mutations(row));
    }
    Mutation mutation = mutation(row);
    if (mutation instanceof Put put) {
      return check.build(put);
    } else if (mutation instanceof Delete delete) {
      return check.build(delete);
    }
    return mutation instanceof Append append ? check.build(append) : check.build((Increment) mutation);
  }

  private Mutation mutation(String row) throws IOException {
    return withOptions(switch (dice.below(10)) {
      case 0, 1 -> delete(row);
      case 2 -> increment(row);
      case 3 -> append(row);
      default -> put(row);
    });
  }

  private Mutation withOptions(Mutation mutation) {
    if (!(mutation instanceof Delete) && dice.oneIn(6)) {
      // The first ends the life of a cell from the past, and the second does not.
      long hours = dice.oneIn(2) ? 1 : 100;
      text.append(" ttl=").append(hours);
      mutation.setTTL(hours * Dice.HOUR_MILLIS);
    }
    text.append(");");
    return mutation.setDurability(dice.of(List.of(Durability.values())));
  }

  private Put put(String row) throws IOException {
    text.append("put(");
    Put put = new Put(Dice.bytes(row));
    for (String qualifier : dice.upTo(6, dice::qualifier)) {
      put.add(cell(row, qualifier, orClock(dice.time()), dice.value(qualifier)));
    }
    return put;
  }

  private Delete delete(String row) throws IOException {
    text.append("delete(");
    // Behind a put with the empty qualifier Apache can seek past a family's markers, and return deleted cells.
    boolean ofFamilies = !dice.emptyQualifier;
    if (ofFamilies && dice.oneIn(12)) {
      long time = orClock(earlyTime());
      text.append("row@").append(Dice.shown(time));
      return new Delete(Dice.bytes(row), time);
    }
    Delete delete = new Delete(Dice.bytes(row));
    for (String name : dice.upTo(3, dice::qualifier)) {
      byte[] family = Dice.bytes(dice.family());
      switch (ofFamilies ? dice.below(8) : 2 + dice.below(6)) {
        case 0 -> delete.addFamily(family, orClock(earlyTime()));
        case 1 -> delete.addFamilyVersion(family, dice.time());
        case 2, 3 -> delete.addColumns(family, Dice.bytes(name), orClock(earlyTime()));
        default -> delete.addColumn(family, Dice.bytes(name), orClock(dice.time()));
      }
    }
    delete.getFamilyCellMap().values().forEach(cells -> cells.forEach(this::note));
    return delete;
  }

  private Increment increment(String row) throws IOException {
    text.append("increment(");
    Increment increment = new Increment(Dice.bytes(row));
    // Now and then a column that holds no long.
    for (String qualifier : dice.upTo(3, () -> dice.oneIn(12) ? "r" : Dice.COUNTER)) {
      increment.add(cell(row, qualifier, orClock(dice.futureTime()), dice.number()));
    }
    long[] range = deltaRange();
    return increment.setTimeRange(range[0], range[1]).setReturnResults(!dice.oneIn(6));
  }

  private Append append(String row) throws IOException {
    text.append("append(");
    Append append = new Append(Dice.bytes(row));
    for (String drawn : dice.upTo(3, dice::qualifier)) {
      String qualifier = drawn.equals(Dice.COUNTER) ? "q" : drawn;
      append.add(cell(row, qualifier, orClock(dice.futureTime()), dice.value(qualifier)));
    }
    long[] range = deltaRange();
    return append.setTimeRange(range[0], range[1]).setReturnResults(!dice.oneIn(6));
  }

  /** Adding to a cell that is not from the future uses the clock. */
  private long[] deltaRange() {
    int firstSlot = clocked ? 0 : Dice.PAST_SLOTS;
    long[] range = dice.oneIn(3) ? dice.timeRange(firstSlot) : new long[] {Dice.time(firstSlot), Long.MAX_VALUE};
    text.append(" in ").append(Dice.shown(range));
    return range;
  }

  /** Or markers would soon hide everything. */
  private long earlyTime() {
    return Math.min(dice.time(), dice.time());
  }

  private long orClock(long time) {
    return clocked && !dice.oneIn(3) ? HConstants.LATEST_TIMESTAMP : time;
  }

  private Cell cell(String row, String qualifier, long time, String value) {
    return note(CellBuilderFactory.create(CellBuilderType.DEEP_COPY).setRow(Dice.bytes(row))
        .setFamily(Dice.bytes(dice.family())).setQualifier(Dice.bytes(qualifier)).setTimestamp(time)
        .setType(Cell.Type.Put).setValue(Dice.bytes(value)).build());
  }

  private Cell note(Cell cell) {
    text.append(" ").append(Answers.shown(cell).split("/", 2)[1]);
    return cell;
  }

  @Override
  public String toString() {
    return text.toString();
  }
}

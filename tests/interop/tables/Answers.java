import java.util.ArrayList;
import java.util.List;
import org.apache.hadoop.hbase.Cell;
import org.apache.hadoop.hbase.CellUtil;
import org.apache.hadoop.hbase.client.CheckAndMutateResult;
import org.apache.hadoop.hbase.client.Result;
import org.apache.hadoop.hbase.util.Bytes;

/** Turns what a server answers into words that can be compared. */
final class Answers {
  private Answers() {}

  static List<String> words(Object answer) {
    List<String> words = new ArrayList<>();
    if (answer instanceof Result result) {
      for (Cell cell : result.isEmpty() ? new Cell[0] : result.rawCells()) {
        words.add(shown(cell));
      }
    } else if (answer instanceof CheckAndMutateResult checked) {
      words.add(checked.isSuccess() ? "held" : "failed");
      words.addAll(words(checked.getResult()));
    } else if (answer instanceof Object[] batch) {
      for (Object one : batch) {
        words.addAll(words(one));
        words.add("|");
      }
    } else if (answer instanceof Throwable failure) {
      words.add(failure.getClass().getSimpleName());
    } else if (answer != null) {
      words.add(answer.toString());
    }
    return words;
  }

  static String shown(Cell cell) {
    String content =
        cell.getType() == Cell.Type.Put ? Bytes.toStringBinary(CellUtil.cloneValue(cell)) : "<" + cell.getType() + ">";
    return Bytes.toStringBinary(CellUtil.cloneRow(cell)) + "/" + Bytes.toString(CellUtil.cloneFamily(cell)) + ":"
        + Bytes.toString(CellUtil.cloneQualifier(cell)) + "@" + Dice.shown(cell.getTimestamp()) + "="
        + content.replace("\\x00".repeat(7), "#").replace("\\xFF".repeat(7), "#-");
  }
}

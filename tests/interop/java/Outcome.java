import java.util.concurrent.Callable;
import org.apache.hadoop.ipc.RemoteException;

/** Prints how a call ended, for a test to compare. */
final class Outcome {
  private Outcome() {}

  /** Prints "name=result", or the short name of the exception's class in place of the result. */
  static void print(String name, Callable<Object> call) {
    String outcome;
    try {
      outcome = String.valueOf(call.call());
    } catch (RemoteException wrapped) {
      outcome = "remote " + wrapped.getClassName().replaceAll(".*\\.", "");
    } catch (Exception failure) {
      System.err.println(name + ": " + failure);
      outcome = failure.getClass().getSimpleName();
    }
    System.out.println(name + "=" + outcome);
  }
}

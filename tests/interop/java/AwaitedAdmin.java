import java.lang.reflect.Method;
import java.lang.reflect.Proxy;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import org.apache.hadoop.hbase.client.Admin;
import org.apache.hadoop.hbase.client.AsyncAdmin;

/** The asynchronous Admin behind the interface of the other, so that one program tries both. */
final class AwaitedAdmin {
  private AwaitedAdmin() {}

  static Admin of(AsyncAdmin admin) {
    return (Admin) Proxy.newProxyInstance(Admin.class.getClassLoader(), new Class<?>[] {Admin.class},
        (proxy, method, arguments) -> call(admin, method, arguments));
  }

  private static Object call(AsyncAdmin admin, Method method, Object[] arguments) throws Throwable {
    try {
      return switch (method.getName()) {
        case "mergeRegionsAsync" -> admin.mergeRegions(List.of((byte[][]) arguments[0]), (boolean) arguments[1]);
        case "listNamespaces" -> admin.listNamespaces().get().toArray(String[]::new);
        default -> {
          Method twin = AsyncAdmin.class.getMethod(method.getName(), method.getParameterTypes());
          Object result = ((CompletableFuture<?>) twin.invoke(admin, arguments)).get();
          yield result instanceof Optional<?> time ? time.map(Long.class::cast).orElse(0L) : result;
        }
      };
    } catch (ExecutionException failure) {
      throw failure.getCause();
    }
  }
}

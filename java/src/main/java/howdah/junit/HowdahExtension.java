package howdah.junit;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import org.junit.jupiter.api.extension.ExtensionContext;
import org.junit.jupiter.api.extension.ParameterContext;
import org.junit.jupiter.api.extension.ParameterResolutionException;
import org.junit.jupiter.api.extension.ParameterResolver;
import org.junit.platform.commons.support.AnnotationSupport;

/** Starts a cluster when it is first asked for, and stops it with the test or class that has the {@link Howdah}. */
public final class HowdahExtension implements ParameterResolver {
  private static final ExtensionContext.Namespace CLUSTERS = ExtensionContext.Namespace.create(HowdahExtension.class);

  @Override
  public boolean supportsParameter(ParameterContext parameter, ExtensionContext context) {
    return parameter.getParameter().getType() == HowdahCluster.class;
  }

  @Override
  public HowdahCluster resolveParameter(ParameterContext parameter, ExtensionContext context) {
    for (ExtensionContext scope = context; scope != null; scope = scope.getParent().orElse(null)) {
      Optional<Howdah> wanted = AnnotationSupport.findAnnotation(scope.getElement(), Howdah.class);
      if (wanted.isPresent()) {
        // A store also answers from its parents, so a test's key must differ from its class's.
        String key = scope.getUniqueId();
        return scope.getStore(CLUSTERS).getOrComputeIfAbsent(key, it -> new Held(wanted.get()), Held.class).cluster;
      }
    }
    throw new ParameterResolutionException("annotate the test or its class with @Howdah");
  }

  /** JUnit closes the first interface up to 5.12, and the second from then on. */
  private static final class Held implements ExtensionContext.Store.CloseableResource, AutoCloseable {
    final HowdahCluster cluster;

    Held(Howdah wanted) {
      List<String> flags = new ArrayList<>();
      flags.add("--datanodes=" + wanted.datanodes());
      flags.add("--regionservers=" + wanted.regionservers());
      flags.add("--namenodes=" + wanted.namenodes());
      flags.add("--masters=" + wanted.masters());
      for (String setting : wanted.settings()) {
        flags.add("-D" + setting);
      }
      try {
        cluster = HowdahCluster.start(flags.toArray(new String[0]));
      } catch (IOException failure) {
        throw new UncheckedIOException(failure.getMessage(), failure);
      }
    }

    @Override
    public void close() throws IOException {
      cluster.close();
    }
  }
}

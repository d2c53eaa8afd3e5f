package howdah.junit;

import java.lang.annotation.ElementType;
import java.lang.annotation.Inherited;
import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import java.lang.annotation.Target;
import org.junit.jupiter.api.extension.ExtendWith;

/**
 * Gives a {@link HowdahCluster} to each method or constructor that has a parameter of that type. On a class, its tests
 * share one cluster. On a test, that test has its own.
 */
@Target({ElementType.TYPE, ElementType.METHOD})
@Retention(RetentionPolicy.RUNTIME)
@Inherited
@ExtendWith(HowdahExtension.class)
public @interface Howdah {
  int datanodes() default 1;

  /** 0 leaves the tables out. */
  int regionservers() default 1;

  int namenodes() default 1;

  int masters() default 1;

  /** Each as {@code KEY=VALUE}, under Hadoop's or HBase's name. */
  String[] settings() default {};
}

package howdah.junit;

import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.PosixFilePermissions;
import java.util.Locale;

/** Finds the program: by the property {@code howdah.binary}, else in this jar, else on the path. */
final class Binary {
  private static String found;

  private Binary() {}

  static synchronized String path() throws IOException {
    if (found == null) {
      found = System.getProperty("howdah.binary") != null ? System.getProperty("howdah.binary") : unpack();
    }
    return found;
  }

  private static String unpack() throws IOException {
    String system = System.getProperty("os.name").toLowerCase(Locale.ROOT);
    String machine = System.getProperty("os.arch").replace("amd64", "x86_64");
    try (InputStream packed = Binary.class.getResourceAsStream(system + "-" + machine + "/howdah")) {
      if (packed == null) {
        return "howdah";
      }
      // Only its owner can enter a temporary directory, so nobody else can swap the program.
      Path folder = Files.createTempDirectory("howdah-junit-");
      Path program = folder.resolve("howdah");
      folder.toFile().deleteOnExit();
      program.toFile().deleteOnExit();
      Files.copy(packed, program);
      return Files.setPosixFilePermissions(program, PosixFilePermissions.fromString("r-x------")).toString();
    }
  }
}

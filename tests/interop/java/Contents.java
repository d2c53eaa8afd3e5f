import java.io.IOException;
import java.io.InputStream;

/** File contents in which each byte follows from its offset, so that a file of any length can be checked. */
final class Contents {
  private Contents() {}

  private static byte at(long offset) {
    return (byte) (offset * 0x9E3779B97F4A7C15L >>> 56);
  }

  static byte[] of(long offset, int length) {
    byte[] bytes = new byte[length];
    for (int i = 0; i < length; i++) {
      bytes[i] = at(offset + i);
    }
    return bytes;
  }

  /** Reads to the end and returns the length, or throws at the first wrong byte. */
  static long check(InputStream in) throws IOException {
    byte[] buffer = new byte[1 << 16];
    long offset = 0;
    for (int read = in.read(buffer); read >= 0; read = in.read(buffer)) {
      for (int i = 0; i < read; i++, offset++) {
        if (buffer[i] != at(offset)) {
          throw new IllegalStateException("wrong byte at offset " + offset);
        }
      }
    }
    return offset;
  }
}

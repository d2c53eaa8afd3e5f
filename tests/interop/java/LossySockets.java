import java.io.ByteArrayInputStream;
import java.io.DataInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.net.InetAddress;
import java.net.Socket;
import java.net.SocketException;
import java.nio.ByteBuffer;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicInteger;
import javax.net.SocketFactory;

/** Sockets on which an HBase client loses batches of rows. The server has sent them, and knows of nothing. */
public final class LossySockets extends SocketFactory {
  static final String SETTING = "hadoop.rpc.socket.factory.class.default";
  /** So many batches are still to vanish. */
  static final AtomicInteger TO_LOSE = new AtomicInteger();
  /** The connection is to break just as the next batch arrives. */
  static final AtomicBoolean TO_CUT = new AtomicBoolean();
  /** No other reply is as long. */
  private static final int BATCH_BYTES = 2000;

  /** Fails unless each fault that was asked for has happened. */
  static void checkSpent() {
    if (TO_LOSE.getAndSet(0) > 0 | TO_CUT.getAndSet(false)) {
      throw new AssertionError("the fault did not happen");
    }
  }

  private static final class Replies extends InputStream {
    private final DataInputStream wire;
    private ByteArrayInputStream reply = new ByteArrayInputStream(new byte[0]);

    Replies(InputStream wire) {
      this.wire = new DataInputStream(wire);
    }

    private InputStream reply() throws IOException {
      while (reply.available() == 0) {
        int length = wire.readInt();
        byte[] frame = ByteBuffer.allocate(4 + length).putInt(length).array();
        wire.readFully(frame, 4, length);
        boolean isBatch = length >= BATCH_BYTES;
        if (isBatch && TO_CUT.getAndSet(false)) {
          wire.close();
          throw new SocketException("Connection reset");
        }
        if (!isBatch || TO_LOSE.getAndUpdate(left -> Math.max(0, left - 1)) == 0) {
          reply = new ByteArrayInputStream(frame);
        }
      }
      return reply;
    }

    @Override
    public int read() throws IOException {
      return reply().read();
    }

    @Override
    public int read(byte[] into, int offset, int length) throws IOException {
      return reply().read(into, offset, length);
    }
  }

  @Override
  public Socket createSocket() {
    return new Socket() {
      @Override
      public InputStream getInputStream() throws IOException {
        return new Replies(super.getInputStream());
      }
    };
  }

  // HBase's clients connect their sockets themselves.

  @Override
  public Socket createSocket(String host, int port) {
    throw new UnsupportedOperationException();
  }

  @Override
  public Socket createSocket(String host, int port, InetAddress local, int localPort) {
    throw new UnsupportedOperationException();
  }

  @Override
  public Socket createSocket(InetAddress host, int port) {
    throw new UnsupportedOperationException();
  }

  @Override
  public Socket createSocket(InetAddress host, int port, InetAddress local, int localPort) {
    throw new UnsupportedOperationException();
  }
}

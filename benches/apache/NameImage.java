import java.io.BufferedOutputStream;
import java.io.DataOutputStream;
import java.io.File;
import java.io.FileInputStream;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.nio.charset.StandardCharsets;
import java.util.Comparator;
import java.util.Properties;
import java.util.stream.LongStream;
import java.util.stream.Stream;
import org.apache.hadoop.hdfs.protocol.proto.HdfsProtos.BlockProto;
import org.apache.hadoop.hdfs.server.namenode.FsImageProto.FileSummary;
import org.apache.hadoop.hdfs.server.namenode.FsImageProto.INodeDirectorySection.DirEntry;
import org.apache.hadoop.hdfs.server.namenode.FsImageProto.INodeSection;
import org.apache.hadoop.hdfs.server.namenode.FsImageProto.INodeSection.INode;
import org.apache.hadoop.hdfs.server.namenode.FsImageProto.INodeSection.INodeDirectory;
import org.apache.hadoop.hdfs.server.namenode.FsImageProto.INodeSection.INodeFile;
import org.apache.hadoop.hdfs.server.namenode.FsImageProto.NameSystemSection;
import org.apache.hadoop.hdfs.server.namenode.FsImageProto.StringTableSection;
import org.apache.hadoop.hdfs.util.MD5FileUtils;
import org.apache.hadoop.thirdparty.protobuf.ByteString;

/**
 * Gives a newly formatted Apache NameNode the image that it would save after `fleet write`, which would take it half an
 * hour. The arguments are its `current` folder and the number of files.
 */
public final class NameImage {
    private static final long FILES_A_DIRECTORY = 1000;
    private static final long ROOT = 16_385;
    private static final long TOP = ROOT + 1;
    private static final long FIRST_BLOCK = (1L << 30) + 1;
    private static final long FIRST_GENERATION = 1001;
    /** The first string of the table is the owner, and the second the group. */
    private static final long OWNERS = 1L << 40 | 2L << 16;

    private final long now = System.currentTimeMillis();
    private final FileSummary.Builder summary = FileSummary.newBuilder().setOndiskVersion(1);
    private final FileOutputStream file;
    private final DataOutputStream out;
    private final long files;
    private final long directories;
    private final long firstFile;
    private long sectionStart;

    private NameImage(FileOutputStream file, long files) {
        this.file = file;
        out = new DataOutputStream(new BufferedOutputStream(file, 1 << 20));
        this.files = files;
        directories = (files + FILES_A_DIRECTORY - 1) / FILES_A_DIRECTORY;
        firstFile = TOP + 1 + directories;
    }

    public static void main(String[] arguments) throws IOException {
        Properties version = new Properties();
        try (InputStream in = new FileInputStream(new File(arguments[0], "VERSION"))) {
            version.load(in);
        }
        File image = new File(arguments[0], "fsimage_" + "0".repeat(19));
        try (var file = new FileOutputStream(image)) {
            new NameImage(file, Long.parseLong(arguments[1])).write(version);
        }
        MD5FileUtils.saveMD5File(image, MD5FileUtils.computeMd5ForFile(image));
    }

    private void write(Properties version) throws IOException {
        out.write("HDFSIMG1".getBytes(StandardCharsets.US_ASCII));
        sectionStart = position();
        NameSystemSection.newBuilder()
                .setNamespaceId(Integer.parseInt(version.getProperty("namespaceID")))
                .setGenstampV1(FIRST_GENERATION - 1)
                .setGenstampV2(FIRST_GENERATION + files)
                .setLastAllocatedBlockId(FIRST_BLOCK + files)
                .build()
                .writeDelimitedTo(out);
        endSection("NS_INFO");
        writeInodes();
        endSection("INODE");
        writeChildren(ROOT, Stream.of(TOP));
        // The NameNode trusts an image to list each directory in the order of the names.
        var byName = LongStream.range(0, directories).boxed().sorted(Comparator.comparing(String::valueOf));
        writeChildren(TOP, byName.map(number -> TOP + 1 + number));
        for (long number = 0; number < directories; number++) {
            long first = number * FILES_A_DIRECTORY;
            var inside = LongStream.range(first, Math.min(files, first + FILES_A_DIRECTORY));
            writeChildren(TOP + 1 + number, inside.mapToObj(file -> firstFile + file));
        }
        endSection("INODE_DIR");
        StringTableSection.newBuilder().setNumEntry(2).build().writeDelimitedTo(out);
        StringTableSection.Entry.newBuilder().setId(1).setStr(System.getProperty("user.name")).build()
                .writeDelimitedTo(out);
        StringTableSection.Entry.newBuilder().setId(2).setStr("supergroup").build().writeDelimitedTo(out);
        endSection("STRING_TABLE");
        summary.setLayoutVersion(Integer.parseInt(version.getProperty("layoutVersion"))).build().writeDelimitedTo(out);
        out.writeInt((int) (position() - sectionStart));
        out.flush();
    }

    private void writeInodes() throws IOException {
        long last = firstFile + files - 1;
        INodeSection.newBuilder().setLastInodeId(last).setNumInodes(last - ROOT + 1).build().writeDelimitedTo(out);
        writeDirectory(ROOT, "");
        writeDirectory(TOP, "files");
        for (long number = 0; number < directories; number++) {
            writeDirectory(TOP + 1 + number, Long.toString(number));
        }
        for (long number = 0; number < files; number++) {
            var block = BlockProto.newBuilder()
                    .setBlockId(FIRST_BLOCK + number).setGenStamp(FIRST_GENERATION + number).setNumBytes(4096);
            var contents = INodeFile.newBuilder()
                    .setReplication(3).setPreferredBlockSize(128 << 20).setPermission(OWNERS | 0644)
                    .setModificationTime(now).setAccessTime(now).addBlocks(block);
            String digits = Long.toString(number);
            inode(firstFile + number, "part-" + "0".repeat(15 - digits.length()) + digits)
                    .setType(INode.Type.FILE).setFile(contents).build().writeDelimitedTo(out);
        }
    }

    private void writeDirectory(long id, String name) throws IOException {
        var directory = INodeDirectory.newBuilder()
                .setModificationTime(now).setNsQuota(id == ROOT ? Long.MAX_VALUE : -1).setDsQuota(-1)
                .setPermission(OWNERS | 0755);
        inode(id, name).setType(INode.Type.DIRECTORY).setDirectory(directory).build().writeDelimitedTo(out);
    }

    private static INode.Builder inode(long id, String name) {
        return INode.newBuilder().setId(id).setName(ByteString.copyFromUtf8(name));
    }

    private void writeChildren(long parent, Stream<Long> children) throws IOException {
        DirEntry.newBuilder().setParent(parent).addAllChildren(children.toList()).build().writeDelimitedTo(out);
    }

    /** The stream's own count stops at 2 GiB. */
    private long position() throws IOException {
        out.flush();
        return file.getChannel().position();
    }

    private void endSection(String name) throws IOException {
        long end = position();
        summary.addSections(
                FileSummary.Section.newBuilder().setName(name).setOffset(sectionStart).setLength(end - sectionStart));
        sectionStart = end;
    }
}

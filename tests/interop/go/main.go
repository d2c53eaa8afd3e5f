// Creates, appends to, reads and checksums a file with the Go client, and prints what it finds.
package main

import (
	"crypto/sha256"
	"fmt"
	"io"
	"log"
	"os"

	"github.com/colinmarc/hdfs/v2"
	"github.com/colinmarc/hdfs/v2/hadoopconf"
	krb "github.com/jcmturner/gokrb5/v8/client"
	"github.com/jcmturner/gokrb5/v8/config"
	"github.com/jcmturner/gokrb5/v8/credentials"
)

const blockSize = 1 << 20

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func write(file *hdfs.FileWriter, bytes []byte) {
	must(file.Write(bytes))
	check(file.Close())
}

func connect(address string) *hdfs.Client {
	if os.Getenv("HOWDAH_AUTH") != "kerberos" {
		return must(hdfs.New(address))
	}
	options := hdfs.ClientOptionsFromConf(must(hadoopconf.LoadFromEnvironment()))
	tickets := must(credentials.LoadCCache(os.Getenv("KRB5CCNAME")))
	options.KerberosClient = must(krb.NewFromCCache(tickets, must(config.Load(os.Getenv("KRB5_CONFIG")))))
	return must(hdfs.NewClient(options))
}

// Arguments: the NameNode's address, the path to make, and a local file of over two blocks with its contents.
func main() {
	client, path, contents := connect(os.Args[1]), os.Args[2], must(os.ReadFile(os.Args[3]))

	// The appends begin in the middle of a chunk, and at the end of a block.
	write(must(client.CreateFile(path, 3, blockSize, 0o644)), contents[:1000])
	write(must(client.Append(path)), contents[1000:2*blockSize])
	write(must(client.Append(path)), contents[2*blockSize:])

	file := must(client.Open(path))
	fmt.Printf("size %d\n", file.Stat().Size())
	fmt.Printf("sha256 %x\n", sha256.Sum256(must(io.ReadAll(file))))
	across := make([]byte, 16)
	must(file.ReadAt(across, blockSize-8))
	fmt.Printf("across %x\n", across)
	fmt.Printf("checksum %x\n", must(file.Checksum()))
}

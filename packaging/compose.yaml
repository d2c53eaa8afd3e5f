# Three nodes, of which any may fail. See "Containers" in docs/guides/install.md.
x-node: &node
  image: howdah:0.1.0
  restart: unless-stopped
  secrets: [secret]
  ulimits: { nofile: 65536 }

services:
  node1:
    <<: *node
    entrypoint: ["howdah", "up", "--data", "/data", "--secret-file", "/run/secrets/secret", "--peers", "172.30.0.11,172.30.0.12,172.30.0.13", "--listen", "172.30.0.11"]
    networks: { cluster: { ipv4_address: 172.30.0.11 } }
    volumes: ["node1:/data"]
  node2:
    <<: *node
    entrypoint: ["howdah", "up", "--data", "/data", "--secret-file", "/run/secrets/secret", "--peers", "172.30.0.11,172.30.0.12,172.30.0.13", "--listen", "172.30.0.12"]
    networks: { cluster: { ipv4_address: 172.30.0.12 } }
    volumes: ["node2:/data"]
  node3:
    <<: *node
    entrypoint: ["howdah", "up", "--data", "/data", "--secret-file", "/run/secrets/secret", "--peers", "172.30.0.11,172.30.0.12,172.30.0.13", "--listen", "172.30.0.13"]
    networks: { cluster: { ipv4_address: 172.30.0.13 } }
    volumes: ["node3:/data"]

networks:
  cluster: { ipam: { config: [{ subnet: 172.30.0.0/24 }] } }
volumes: { node1: {}, node2: {}, node3: {} }
secrets:
  secret: { file: ./secret }

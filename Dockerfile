# Untested: no Docker engine has built or run this file.

FROM rust:1-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo install --locked --path . --root /usr/local

FROM debian:bookworm-slim
# Kerberos needs the library, and tokens do not.
RUN apt-get update && apt-get install -y --no-install-recommends libgssapi-krb5-2 && rm -rf /var/lib/apt/lists/*
COPY --from=build /usr/local/bin/howdah /usr/local/bin/
RUN useradd --system --uid 1000 howdah && install -d -o howdah /data
USER howdah
VOLUME /data
# NameNode, DataNode, HTTP, ZooKeeper, Master, RegionServer, Thrift, REST
EXPOSE 8020 9866 9867 9870 2181 16000 16020 9090 8080
# The image has no curl, so bash asks.
HEALTHCHECK --interval=2s --start-period=5m CMD ["bash", "-c", "exec 3<>/dev/tcp/127.0.0.1/9870 && printf 'GET /readyz HTTP/1.0\\r\\n\\r\\n' >&3 && head -n 1 <&3 | grep ' 200 '"]
# Arguments of `docker run`, such as --advertise localhost, are added to these. Clients need credentials, and the
# superuser's are in /data/client-conf. --auth none lets anyone in.
ENTRYPOINT ["howdah", "up", "--data", "/data", "--listen", "0.0.0.0"]

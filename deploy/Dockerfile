# From the top of the checkout:
#
#	docker build -f deploy/Dockerfile -t spawnguard .
#	docker run --rm -v "$PWD:/work" --user "$(id -u):$(id -g)" spawnguard ls
FROM golang:1.26-bookworm AS build
WORKDIR /src
COPY . .
RUN make

FROM debian:bookworm-slim
COPY --from=build /src/bin/ /usr/local/bin/
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
RUN install -d -o 65534 -g 65534 /work
USER 65534:65534
WORKDIR /work
ENTRYPOINT ["spawnguard", "run", "--env-all", "--"]
CMD ["sh"]

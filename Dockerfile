FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked --bin tenure

FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /src/target/release/tenure /usr/local/bin/tenure
USER 65532:65532
EXPOSE 9092 9094 8080
ENTRYPOINT ["tenure"]

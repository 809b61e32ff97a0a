//! The service that `test.yaml` loads: `cargo run --release --example pipeline [ADDRESS [NATS_URL]]`.

mod orders;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), orders::Trouble> {
    let argument = |place, usual: &str| std::env::args().nth(place).unwrap_or_else(|| usual.to_owned());
    let listener = tokio::net::TcpListener::bind(argument(1, "127.0.0.1:8080")).await?;
    orders::serve(listener, &argument(2, "nats://127.0.0.1:4222")).await
}

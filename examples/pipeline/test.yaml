# Times a whole pipeline: from placing an order over HTTP until its event arrives from NATS.
# First start `nats-server -a 127.0.0.1` and `cargo run --release --example pipeline`.
vus: 200
duration: 30s
variables:
  api: http://127.0.0.1:8080
  nats: nats://127.0.0.1:4222

steps:
  - name: place an order
    use: std/http@v1
    with:
      method: POST
      url: ${{ vars.api }}/orders
      body: { sku: "sku-${rand(1,999)}", trace: "${stamp}" }
    check: { status: 201 }
    outputs: order

  - name: await its event
    use: std/pubsub@v1
    with:
      driver: nats
      url: ${{ vars.nats }}
      scope: vu
      subject: orders.created
      subscribe: { from: self, timeout_ms: 2000 }
    check:
      message_matches: { id: "${{ order.body.id }}" }

thresholds:
  pubsub_e2e_ms: ["p(95)<50"]
  pubsub_failed: ["rate==0"]
  http_req_failed: ["rate==0"]

# Publishes two orders and waits for both: a broker's basic health and latency.
# On NATS: --var driver=nats --var url=nats://127.0.0.1:4222
vus: 4
duration: 30s
variables: { driver: memory, url: "" }

steps:
  - name: order round trip
    use: std/pubsub@v1
    with:
      driver: ${{ vars.driver }}
      url: ${{ vars.url }}
      subject: orders.created
      publish:
        - '{"id":"ord-1","total":42.50}'
        - '{"id":"ord-2","total":17.00}'
      subscribe:
        count: 2
        until_contains: '"id"'
        timeout_ms: 2000
    check:
      body_contains: ord-2

thresholds:
  pubsub_e2e_ms: ["p(95)<50"]
  pubsub_e2e_ms_failed: ["rate<0.01"]

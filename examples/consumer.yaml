# Takes ten orders an iteration. Every VU gets every message.
# In one process: perfscale tui -f producer.yaml -f consumer.yaml -c config.yaml
variables: { driver: memory, url: "" }

steps:
  - name: take ten orders
    use: std/pubsub@v1
    with:
      driver: ${{ vars.driver }}
      url: ${{ vars.url }}
      subject: orders.created
      subscribe: { count: 10, until_contains: '"id"', timeout_ms: 30000 }

thresholds:
  pubsub_e2e_ms: ["p(95)<50"]
  pubsub_e2e_ms_failed: ["rate<0.01"]

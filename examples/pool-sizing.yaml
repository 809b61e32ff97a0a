# How many consumers keep p95 under 50 ms, at 2,000 orders a second and 5 ms of work on each?
# This starts with too few. Press + on the dashboard, or run: perfscale find pool -f FILE
# On NATS: --var driver=nats --var url=nats://127.0.0.1:4222
duration: 5m
variables: { driver: memory, url: "" }

scenarios:
  producers:
    rate: 2000/s
    steps:
      - name: publish an order
        use: std/pubsub@v1
        with:
          driver: ${{ vars.driver }}
          url: ${{ vars.url }}
          subject: orders.created
          publish: { id: "ord-${seq}", sent: "${stamp}" }

  consumers:
    vus: 8
    steps:
      - name: handle an order
        use: std/pubsub@v1
        with:
          driver: ${{ vars.driver }}
          url: ${{ vars.url }}
          subject: orders.created
          subscribe:
            group: workers
            work: 5ms

thresholds:
  pubsub_e2e_ms: ["p(95)<50"]
  pubsub_failed: ["rate<1%"]

# One step's output feeds the next: ship the order that came back, then await the shipment.
stages:
  - { duration: 10s, target: 50 }
  - { duration: 20s, target: 50 }
variables:
  broker: { driver: memory, url: "" }

steps:
  - name: place an order
    use: std/pubsub@v1
    with:
      driver: ${{ vars.broker.driver }}
      url: ${{ vars.broker.url }}
      scope: vu
      subject: orders.placed.${vu}
      publish:
        id: ${uuid}
        city: ${choice(Lisbon|Oslo|Riga)}
      subscribe: { count: 1 }
    outputs: order

  - name: ship it
    use: std/pubsub@v1
    with:
      driver: ${{ vars.broker.driver }}
      url: ${{ vars.broker.url }}
      scope: vu
      subject: orders.shipped.${{ order.messages.0.city }}
      publish: { order: "${{ order.messages.0.id }}" }
      subscribe: { count: 1 }
    check:
      message_matches: { order: "${{ order.messages.0.id }}" }

  - use: std/sleep@v1
    with: { ms: "${rand(20,80)}" }

thresholds:
  pubsub_e2e_ms: ["p(99)<100ms"]
  checks_failed: ["rate==0"]

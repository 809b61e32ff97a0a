# Publishes as fast as the broker confirms. Run it alone, or beside consumer.yaml.
variables: { driver: memory, url: "" }

steps:
  - name: publish an order
    use: std/pubsub@v1
    with:
      driver: ${{ vars.driver }}
      url: ${{ vars.url }}
      subject: orders.created
      publish: '{"id":"ord-${seq}","total":${randf(10,100,2)}}'

// NATS's own Go client as a peer, timing each message as `nats bench` and `nats latency` do.
//
// Usage: natsgo flood|stream URL SECONDS. It prints how many messages it got through, and how many a second.
package main

import (
	"encoding/binary"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/nats-io/nats.go"
)

const (
	subject = "go.0"
	// A stream has this many bursts of this many messages under way.
	bursts, burst = 4, 1024
)

type run struct {
	publisher *nats.Conn
	payload   []byte
	began     time.Time
	lasts     time.Duration
	samples   []time.Duration
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

// Times each call that publishes.
func (r *run) flood() (sent int) {
	for at := r.began; at.Sub(r.began) < r.lasts; sent++ {
		at = time.Now()
		r.publisher.Publish(subject, r.payload)
		r.samples = append(r.samples, time.Since(at))
	}
	return
}

// Times each message until a second connection has it.
func (r *run) stream(subscriber *nats.Conn) (sent int) {
	underWay := make(chan bool, bursts)
	must(subscriber.Subscribe(subject, func(message *nats.Msg) {
		sentAt := time.Duration(binary.LittleEndian.Uint64(message.Data))
		if r.samples = append(r.samples, time.Since(r.began)-sentAt); len(r.samples)%burst == 0 {
			<-underWay
		}
	}))
	subscriber.Flush()
	for time.Since(r.began) < r.lasts {
		underWay <- true
		for last := sent + burst; sent < last; sent++ {
			binary.LittleEndian.PutUint64(r.payload, uint64(time.Since(r.began)))
			r.publisher.Publish(subject, r.payload)
		}
	}
	return
}

func main() {
	mode, url, lasts := os.Args[1], os.Args[2], must(time.ParseDuration(os.Args[3]+"s"))
	samples := make([]time.Duration, 0, lasts/(100*time.Nanosecond))
	r := run{must(nats.Connect(url)), make([]byte, 120), time.Now(), lasts, samples}
	var sent int
	if mode == "flood" {
		sent = r.flood()
	} else {
		sent = r.stream(must(nats.Connect(url)))
	}
	r.publisher.Flush()
	fmt.Println(sent, float64(sent)/time.Since(r.began).Seconds())
}

// Command member, given BOOTSTRAP TOPIC GROUP, produces each line of stdin with franz-go, and prints what it reads in
// GROUP until stdin closes.
package main

import (
	"bufio"
	"context"
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func produce(client *kgo.Client, topic string) {
	lines := bufio.NewScanner(os.Stdin)
	for lines.Scan() {
		record := kgo.KeyStringRecord(lines.Text(), lines.Text())
		record.Topic = topic
		client.Produce(context.Background(), record, func(_ *kgo.Record, err error) { check(err) })
	}
	check(lines.Err())
	check(client.Flush(context.Background()))
}

func main() {
	bootstrap, topic, group := strings.Split(os.Args[1], ","), os.Args[2], os.Args[3]
	client, err := kgo.NewClient(kgo.SeedBrokers(bootstrap...), kgo.ConsumeTopics(topic), kgo.ConsumerGroup(group))
	check(err)
	defer client.Close()

	producing, produced := context.WithCancel(context.Background())
	go func() {
		defer produced()
		produce(client, topic)
	}()
	for producing.Err() == nil {
		fetches := client.PollFetches(producing)
		fetches.EachError(func(_ string, _ int32, err error) { log.Print(err) })
		fetches.EachRecord(func(record *kgo.Record) { fmt.Println(string(record.Value)) })
	}
	check(client.CommitUncommittedOffsets(context.Background()))
}

"""Prints the offset from which aiokafka would resume partition 0, at its start and then for each line of stdin.

committed.py BOOTSTRAP TOPIC GROUP
"""

import asyncio
import sys

import aiokafka


async def main(bootstrap, topic, group):
    async with aiokafka.AIOKafkaConsumer(bootstrap_servers=bootstrap, group_id=group) as consumer:
        while True:
            print(await consumer.committed(aiokafka.TopicPartition(topic, 0)), flush=True)
            if not await asyncio.to_thread(sys.stdin.readline):
                return


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))

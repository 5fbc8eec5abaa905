"""A client that keeps a counter on the daemon. tests/client/counter.cc is its twin.

It takes a lease and a reconnect timeout in milliseconds. For each word on standard input it prints
the counter, the writes that were lost, and the daemon's counts of failed ops and live bytes.
"""

import sys

import numpy as np

import tensord

LARGE = 600_000


def main():
    lease, timeout = (int(word) / 1000 for word in sys.argv[1:])
    session = tensord.connect(lease=lease, reconnect_timeout=timeout)
    stream, counter, outside = session.create_stream(), tensord.asarray([0]), tensord.asarray([7])
    lost_writes = 0
    for turn, line in enumerate(sys.stdin):
        try:
            if line == "add\n":
                counter += 1
            elif line == "burst\n":  # Adds 5, in batches that are under way together.
                for _ in range(2):
                    counter += 1
                    session.flush()
                    with stream:
                        counter += 1
                counter[outside] = 0
                counter += 1
                try:
                    session.sync()
                except IndexError:
                    lost_writes += 1
            elif line == "transfer\n":  # Adds 1 if every element arrives.
                host = np.arange(LARGE) * (turn + 1)
                total = tensord.asarray(host) + stream.upload_async(host)
                counter += int(np.array_equal(np.asarray(total), 2 * host))
                del total
                session.sync()
            count, stats = int(counter[0]), session.stats()
            print(count, lost_writes, stats["failed_ops"], stats["live_bytes"], flush=True)
        except tensord.Error as error:
            print(error, flush=True)


if __name__ == "__main__":
    main()

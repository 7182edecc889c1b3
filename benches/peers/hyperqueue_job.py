"""Runs /bin/true on HyperQueue: prints the seconds for TASKS of them, and the median for a lone one."""
import os
import statistics
import sys
import time

from hyperqueue import Job
from hyperqueue.cluster import LocalCluster, WorkerConfig


def seconds(client, tasks):
    job = Job()
    for _ in range(tasks):
        job.program(["/bin/true"], stdout=None, stderr=None)
    began = time.perf_counter()
    assert client.wait_for_jobs([client.submit(job)])
    return time.perf_counter() - began


with LocalCluster(worker_config=WorkerConfig(cores=len(os.sched_getaffinity(0)))) as cluster:
    client = cluster.client()
    seconds(client, 10)
    print(statistics.median(seconds(client, int(sys.argv[1])) for _ in range(3)), statistics.median(seconds(client, 1) for _ in range(15)))

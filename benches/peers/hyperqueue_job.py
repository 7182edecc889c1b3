"""Runs /bin/true on HyperQueue: prints the seconds for TASKS of them, and for a lone one.

Its Python client looks for a job's end only once a second. So the clock stops when the last task,
which has the lowest priority, opens a pipe. That leaves out starting a client and hearing the result.
"""
import os
import statistics
import sys
import time

from hyperqueue import Job
from hyperqueue.cluster import LocalCluster, WorkerConfig

PIPE = os.path.abspath("last-task")


def seconds(client, tasks):
    job = Job()
    for _ in range(tasks - 1):
        job.program(["/bin/true"], stdout=None, stderr=None, priority=1)
    job.program(["/bin/cp", "/dev/null", PIPE], stdout=None, stderr=None, priority=0)
    began = time.perf_counter()
    submitted = client.submit(job)
    with open(PIPE):
        taken = time.perf_counter() - began
    assert client.wait_for_jobs([submitted])
    return taken


os.mkfifo(PIPE)
with LocalCluster(worker_config=WorkerConfig(cores=len(os.sched_getaffinity(0)))) as cluster:
    client = cluster.client()
    seconds(client, 10)
    print(statistics.median(seconds(client, int(sys.argv[1])) for _ in range(3)), statistics.median(seconds(client, 1) for _ in range(7)))

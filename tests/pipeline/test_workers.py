import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import stenella
from stenella.pipeline.workers import run_tasks, workers_for


def test_two_workers_give_the_tables_of_one(deployment, tmp_path, assert_same):
    assert_same(stenella.run(deployment.path, tmp_path, workers=2), deployment.results)


def test_more_workers_start_only_where_they_pay():
    assert workers_for(5) == 1
    assert workers_for(5, wanted=3) == 3
    assert workers_for(1e6) == pytest.importorskip("loky").cpu_count()


def test_a_lost_workers_tasks_are_done_again_and_only_a_deadly_one_is_given_up(tmp_path):
    def square(number):
        if number == 7 or (number == 2 and not Path(tmp_path, "died").exists()):
            Path(tmp_path, "died").touch()
            os._exit(1)
        return number**2

    done = list(run_tasks(square, range(12), workers=2, when_lost=lambda _: None))

    assert sorted(done) == [(number, None if number == 7 else number**2) for number in range(12)]


def test_a_dask_cluster_that_loses_a_worker_gives_the_same_tables(deployment, tmp_path, assert_same):
    distributed = pytest.importorskip("distributed")
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    killed = []

    class Killer(distributed.SchedulerPlugin):
        """Kills the first worker that is given a span, which cannot have finished it by then."""

        def transition(self, key, start, finish, *args, **kwargs):
            if finish == "processing" and str(key).startswith("_applied") and not killed:
                killed.append(pids[cluster.scheduler.tasks[key].processing_on.address])
                os.kill(killed[0], signal.SIGKILL)

    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, scheduler_kwargs={"dashboard": False}, **local
    ) as cluster:
        pids = {nanny.worker_address: nanny.pid for nanny in cluster.workers.values()}
        cluster.scheduler.add_plugin(Killer())
        results = stenella.run(deployment.path, tmp_path, scheduler=cluster.scheduler_address)

    assert killed
    assert not results.run["problems"]
    assert_same(results, deployment.results)


def test_a_missing_scheduler_is_refused(deployment, tmp_path):
    pytest.importorskip("distributed")
    with pytest.raises(stenella.StenellaError, match="No Dask scheduler"):
        stenella.run(deployment.path, scheduler=str(tmp_path / "scheduler.json"))


def test_workers_end_when_their_parent_is_killed():
    script = (
        "import os, time\n"
        "from stenella.pipeline.workers import run_tasks\n"
        "for _, pid in run_tasks(lambda _: time.sleep(0.05) or os.getpid(), range(10**6), workers=2):\n"
        "    print(pid, flush=True)\n"
    )
    psutil, pids = pytest.importorskip("psutil"), set()
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as parent:
        while len(pids) < 2:
            pids.add(int(parent.stdout.readline()))
        workers = [psutil.Process(pid) for pid in pids]
        parent.kill()

    _, left = psutil.wait_procs(workers, timeout=10)
    assert all(worker.status() == psutil.STATUS_ZOMBIE for worker in left)

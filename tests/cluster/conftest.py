import os
from unittest import mock

import dask
import pytest
from distributed import Client, LocalCluster


@pytest.fixture(scope="module")
def cluster_client(tmp_path_factory):
    """Two worker processes of two threads each. Their environment does not limit any library."""
    threads = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "2")
    with (
        mock.patch.dict(os.environ, threads),  # which also undoes what Dask sets there
        LocalCluster(
            n_workers=2,
            threads_per_worker=2,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            local_directory=tmp_path_factory.mktemp("workers"),
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def client(cluster_client):
    with dask.config.set(scheduler=cluster_client), cluster_client.as_current():
        yield cluster_client

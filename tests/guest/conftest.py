# SPDX-License-Identifier: MIT
import os

import pytest


@pytest.fixture
def result(request, tmp_path_factory):
    """What the test's script left behind, after it succeeded; see suite.py."""
    job = request.param
    selected = (getattr(item, "callspec", None) for item in request.session.items)
    jobs = [other for other in (call.params.get("result") for call in selected if call)
            if isinstance(other, type(job)) and other[:2] == job[:2]]
    folder = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        folder = folder.parent
    return job.suite.results(job.kernel, jobs, folder)[job.name].check()

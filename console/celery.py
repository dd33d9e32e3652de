"""The Celery app. The database holds all work, so no message needs to survive anything."""

from celery import Celery
from django.conf import settings

from runner.store.wakeups import QUEUE

_REDIS = {"socket_timeout": 2, "socket_connect_timeout": 2, "health_check_interval": 5, "ack_emulation": False}
_IN_PROCESS = {"polling_interval": 0.02}

app = Celery("signoff", include=["runner.tasks"], fixups=[])
app.conf.update(
    broker_url=settings.REDIS_URL or "memory://localhost",
    broker_transport_options=_REDIS if settings.REDIS_URL else _IN_PROCESS,
    broker_connection_max_retries=None,
    broker_connection_retry_on_startup=True,
    task_default_queue=QUEUE,
    task_ignore_result=True,
    worker_enable_remote_control=False,
    worker_prefetch_multiplier=1,  # or an approval would wait behind what a worker had already taken
)
app.set_default()  # for every thread, not only the one that imported this

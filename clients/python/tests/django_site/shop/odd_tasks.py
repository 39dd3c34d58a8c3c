import json

from django.db import connection, transaction
from django.dispatch import receiver
from django.tasks import signals, task

from .models import Order

calls = []


def not_a_task():
    calls.append("not_a_task")


@task
def echo(*args, **kwargs):
    calls.append(args)
    return [args, kwargs]


@task
async def count_orders():
    return await Order.objects.acount()


@task
def parse(text):
    return json.loads(text)


@task
def return_a_set():
    return {1}


@task(takes_context=True)
def give_up(context):
    context.job.give_up(f"status {context.task_result.status}")


@task(takes_context=True)
def write_then_fail_once(context, note):
    Order.objects.create(note=note)
    if context.attempt == 1:
        raise ValueError("the first attempt")


@task(takes_context=True)
def lose_connection(context):
    if context.attempt == 1:
        connection.cursor().execute("SELECT pg_terminate_backend(pg_backend_pid())")


@task(takes_context=True, queue_name="ledger")
def trouble_at_commit(context):
    """Its first commit fails, and after its second a callback does."""
    transaction.on_commit(lambda: 1 / 0)
    if context.attempt == 1:
        connection.cursor().execute(
            "CREATE TEMP TABLE t (n int UNIQUE INITIALLY DEFERRED); INSERT INTO t VALUES (1), (1)"
        )


@receiver(signals.task_finished)
def report(task_result, **_):
    if task_result.task.name == "trouble_at_commit":
        print(task_result.status)

import json

from django.db import connection
from django.tasks import task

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

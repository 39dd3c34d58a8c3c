import json
import logging
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from django.core.exceptions import ImproperlyConfigured
from django.core.management import CommandError, call_command
from django.db import connection, transaction
from django.tasks import TaskResultStatus, default_task_backend, signals
from django.tasks.exceptions import InvalidTask, TaskResultDoesNotExist
from django.test import TestCase
from django.utils import timezone

import retry_queue
from retry_queue.django import Backend, run_due

from . import odd_tasks as tasks
from .models import Order
from .orders import cancel_unless_paid

logging.disable()


def column(query):
    with connection.cursor() as cursor:
        cursor.execute(query)
        return [row[0] for row in cursor.fetchall()]


def run_retries():
    column(
        "SELECT retry_queue.reschedule(id, now()) FROM retry_queue.jobs WHERE state = 'retrying'"
    )
    return run_due(max_jobs=1, raise_errors=False)


class BackendTests(TestCase):
    def setUp(self):
        tasks.calls.clear()

    def test_a_result_follows_its_task(self):
        result = tasks.echo.enqueue(2**70, "%s é", none=None)
        self.assertEqual((result.status, result.attempts), (TaskResultStatus.READY, 0))
        self.assertEqual(run_due(), 1)
        result.refresh()
        self.assertEqual(result.return_value, [[2**70, "%s é"], {"none": None}])
        self.assertEqual((result.attempts, result.errors), (1, []))
        self.assertTrue(result.enqueued_at <= result.started_at <= result.finished_at)
        self.assertEqual(tasks.echo.get_result(result.id).args, [2**70, "%s é"])

    def test_a_rollback_takes_the_task_with_it(self):
        with transaction.atomic():
            result = tasks.echo.enqueue()
            transaction.set_rollback(True)
        self.assertEqual(run_due(), 0)
        self.assertRaises(TaskResultDoesNotExist, result.refresh)

    def test_ids_that_are_no_tasks(self):
        other = retry_queue.enqueue(connection, "default", [1])
        gone = retry_queue.enqueue(connection, "default", {"task": "a.b", "args": [], "kwargs": {}})
        for result_id in ("", "x", "-1", "²", "9" * 19, "9" * 5000, other, gone):
            self.assertRaises(TaskResultDoesNotExist, default_task_backend.get_result, result_id)

    def test_a_failing_task_is_retried_and_then_fails(self):
        result = tasks.parse.enqueue("{")
        run_due(max_jobs=1, raise_errors=False)
        result.refresh()
        self.assertEqual((result.status, result.finished_at), (TaskResultStatus.READY, None))
        while run_retries():
            pass
        result.refresh()
        self.assertEqual((result.status, result.attempts), (TaskResultStatus.FAILED, 5))
        self.assertEqual(
            [error.exception_class for error in result.errors], [json.JSONDecodeError] * 5
        )
        self.assertIn("in parse", result.errors[0].traceback)
        self.assertLess(result.started_at, result.last_attempted_at)

    def test_giving_up(self):
        results = [tasks.give_up.enqueue(), tasks.return_a_set.enqueue()]
        self.assertEqual(run_due(), 2)
        for result, kind, text in zip(results, (RuntimeError, TypeError), ("RUNNING", "set")):
            result.refresh()
            self.assertEqual(result.status, TaskResultStatus.FAILED)
            self.assertIs(result.errors[0].exception_class, kind)
            self.assertIn(text, result.errors[0].traceback)

    def test_an_atomic_queue_undoes_a_failed_attempt(self):
        tasks.write_then_fail_once.using(queue_name="ledger").enqueue("once")
        run_due(max_jobs=1, raise_errors=False)
        self.assertEqual(Order.objects.count(), 0)
        run_retries()
        self.assertEqual(Order.objects.count(), 1)

    def test_priorities_keep_their_order(self):
        for priority in (0, -100, 100, 1, 10, 2, 50):
            result = tasks.echo.using(priority=priority).enqueue(priority)
        run_due()
        self.assertEqual([n for (n,) in tasks.calls], [100, 50, 10, 2, 1, 0, -100])
        self.assertEqual(tasks.echo.get_result(result.id).task.priority, 50)

    def test_run_after(self):
        tomorrow = timezone.now() + timedelta(days=1)
        result = tasks.echo.using(run_after=tomorrow).enqueue()
        self.assertEqual(run_due(), 0)
        self.assertEqual(column("SELECT run_at FROM retry_queue.jobs"), [tomorrow])
        self.assertEqual(tasks.echo.get_result(result.id).task.run_after, tomorrow)

    def test_a_naive_run_after_is_in_the_sites_zone(self):
        with self.settings(USE_TZ=False, TIME_ZONE="Asia/Tokyo"):
            tasks.echo.using(run_after=datetime(2100, 1, 1)).enqueue()
        wanted = datetime(2100, 1, 1, tzinfo=ZoneInfo("Asia/Tokyo"))
        self.assertEqual(column("SELECT run_at FROM retry_queue.jobs"), [wanted])

    def test_an_async_task(self):
        Order.objects.create()
        result = tasks.count_orders.enqueue()
        run_due()
        result.refresh()
        self.assertEqual(result.return_value, 1)

    async def test_enqueueing_from_async_code(self):
        result = await tasks.echo.aenqueue()
        await result.arefresh()
        self.assertEqual(result.status, TaskResultStatus.READY)

    def test_only_tasks_are_called(self):
        payload = {"task": "shop.odd_tasks.not_a_task", "args": [], "kwargs": {}}
        retry_queue.enqueue(connection, "default", payload, max_attempts=1)
        self.assertRaises(InvalidTask, run_due)
        self.assertEqual(tasks.calls, [])
        self.assertIn("is not a task", column("SELECT last_error FROM retry_queue.jobs")[0])
        self.assertRaises(InvalidTask, tasks.echo.using, queue_name="unknown")

    def test_signals_and_a_receiver_that_fails(self):
        seen = []

        def note(task_result, **_):
            seen.append(task_result.status)
            if task_result.is_finished:
                raise ValueError("in a receiver")

        for signal in (signals.task_enqueued, signals.task_started, signals.task_finished):
            signal.connect(note)
            self.addCleanup(signal.disconnect, note)
        result = tasks.echo.enqueue()
        run_due()
        result.refresh()
        self.assertEqual([*seen, result.status], ["READY", "RUNNING", "SUCCESSFUL", "SUCCESSFUL"])

    def test_the_librarys_own_calls(self):
        column("SELECT retry_queue.create_queue('order_timeout')")
        order = Order.objects.create()
        cancel_unless_paid(order)
        outcomes = retry_queue.cancel_by_key(connection, "order_timeout", order.pk)
        self.assertEqual([*outcomes.values()], ["cancelled"])
        self.assertEqual(retry_queue.cancel(connection, tasks.echo.enqueue().id), "cancelled")

    def test_bad_settings(self):
        for options in ({"DATABSE": "x"}, {"ATOMIC_QUEUES": "default"}, {"ATOMIC_QUEUES": ["x"]}):
            self.assertRaises(ImproperlyConfigured, Backend, "default", {"OPTIONS": options})
        with self.assertRaisesMessage(CommandError, "nowhere"):
            call_command("retry_queue_worker", backend="nowhere")

"""TestCase never commits, so no worker sees these jobs. dispatch runs them, at any time we name."""

from datetime import timedelta

from django.test import TestCase
from django.utils import timezone

from . import orders


def run_jobs_due_in(**duration):
    [(attempts,)] = orders.query(
        "SELECT retry_queue.dispatch(as_of => %s)", timezone.now() + timedelta(**duration)
    )
    return attempts


class OrderTimeoutTests(TestCase):
    def test_an_unpaid_order_is_cancelled_on_time(self):
        order = orders.place()
        self.assertEqual(run_jobs_due_in(minutes=20), 0)
        self.assertEqual(run_jobs_due_in(minutes=31), 1)
        order.refresh_from_db()
        self.assertEqual(order.state, "cancelled")

    def test_paying_cancels_the_timeout(self):
        order = orders.place()
        orders.pay(order)
        self.assertEqual(run_jobs_due_in(minutes=31), 0)
        order.refresh_from_db()
        self.assertEqual(order.state, "paid")

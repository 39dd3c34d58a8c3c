import json
from datetime import timedelta

from django.db import connection, transaction

from .models import Order


def query(sql, *params):
    with connection.cursor() as cursor:
        cursor.execute(sql, params)
        return cursor.fetchall()


@transaction.atomic
def place(pay_within=timedelta(minutes=30)):
    """The job commits with the order, so transaction.on_commit is not needed."""
    order = Order.objects.create()
    query(
        "SELECT retry_queue.enqueue('order_timeout', %s, delay => %s, key => %s)",
        json.dumps({"order_id": order.pk}), pay_within, str(order.pk),
    )
    return order


@transaction.atomic
def pay(order):
    if not Order.objects.filter(pk=order.pk, state="unpaid").update(state="paid"):
        raise ValueError(f"order {order.pk} is no longer open")
    query("SELECT retry_queue.cancel_by_key('order_timeout', %s)", str(order.pk))
    query("SELECT retry_queue.enqueue('receipts', key => %s)", str(order.pk))


def send_receipts(send):
    """One pass of a pull consumer. Call it outside atomic(), so that the leases commit."""
    for receipt, key in query("SELECT receipt, key FROM retry_queue.receive('receipts', 10)"):
        try:
            send(Order.objects.get(pk=key))
        except Exception as error:
            query("SELECT retry_queue.nack(%s, %s)", receipt, str(error))
            continue
        with transaction.atomic():
            Order.objects.filter(pk=key).update(receipt_sent=True)
            query("SELECT retry_queue.ack(%s)", receipt)

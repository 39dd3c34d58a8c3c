from django.db import migrations, models

QUEUES = """
CREATE FUNCTION cancel_unpaid(order_id bigint) RETURNS void LANGUAGE sql AS
  $$ UPDATE shop_order SET state = 'cancelled' WHERE id = order_id AND state = 'unpaid' $$;

SELECT retry_queue.create_queue('order_timeout', handler => 'cancel_unpaid', or_replace => true);
SELECT retry_queue.create_queue('receipts', or_replace => true);

GRANT SELECT, INSERT, UPDATE ON shop_order TO shop_web;
GRANT USAGE ON SEQUENCE shop_order_id_seq TO shop_web;
SELECT retry_queue.grant_queue('order_timeout', 'shop_web', 'enqueue');
SELECT retry_queue.grant_queue('receipts', 'shop_web', 'enqueue');
SELECT retry_queue.grant_queue('receipts', 'shop_web', 'consume');
"""

NO_QUEUES = """
SELECT retry_queue.drop_queue('receipts', force => true);
SELECT retry_queue.drop_queue('order_timeout', force => true);
DROP FUNCTION cancel_unpaid;
"""


class Migration(migrations.Migration):
    initial = True

    operations = [
        migrations.CreateModel(
            name="Order",
            fields=[
                ("id", models.BigAutoField(
                    auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("state", models.TextField(default="unpaid")),
                ("receipt_sent", models.BooleanField(default=False)),
            ],
        ),
        migrations.RunSQL(QUEUES, reverse_sql=NO_QUEUES),
    ]

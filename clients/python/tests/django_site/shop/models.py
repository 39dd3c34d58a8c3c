from django.db import models


class Order(models.Model):
    note = models.TextField(default="")
    receipt_sent = models.BooleanField(default=False)

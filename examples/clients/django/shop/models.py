from django.db import models


class Order(models.Model):
    state = models.TextField(default="unpaid")
    receipt_sent = models.BooleanField(default=False)

from django.apps import AppConfig


class RetryQueueConfig(AppConfig):
    name = "retry_queue.django"
    label = "retry_queue"

"""A site for the tests, which add the files that docs/clients/django.md shows."""

from task_settings import INSTALLED_APPS, TASKS  # noqa: F401

SECRET_KEY = "nothing is signed"
DATABASES = {
    "default": {
        "ENGINE": "django.db.backends.postgresql",
        "NAME": "shop",
        "CONN_MAX_AGE": None,
        "TEST": {"TEMPLATE": "shop_template"},
    }
}

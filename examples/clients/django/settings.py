"""The host, the port and the role come from PGHOST, PGPORT and PGUSER."""

import secrets

SECRET_KEY = secrets.token_hex()  # the example signs nothing that outlives it
INSTALLED_APPS = ["shop"]
USE_TZ = True
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
DATABASES = {
    "default": {
        "ENGINE": "django.db.backends.postgresql",
        "NAME": "shop",
        "TEST": {"TEMPLATE": "shop_template"},
    }
}

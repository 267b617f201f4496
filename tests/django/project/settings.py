import json
import os

DATABASES = {"default": json.loads(os.environ["DATABASE"])}
INSTALLED_APPS = ["semel.django", "shop"]
DEFAULT_AUTO_FIELD = "django.db.models.AutoField"

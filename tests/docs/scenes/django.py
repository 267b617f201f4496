import asyncio
import os
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

from tests.docs.stand_ins import mail_server

MODELS = """
from django.db import models

class Order(models.Model):
    item = models.TextField()
    email = models.TextField()
"""


async def play(page):
    async with mail_server() as (port, letters):
        make_project(page, port)
        await asyncio.to_thread(order_and_work)
    (letter,) = letters
    assert letter.rcpt_tos == ["buyer@example.com"] and b"order for lamp" in letter.content


def make_project(page, mail_port):
    url = urlsplit(os.environ.pop("SEMEL_URL"))
    database = {"HOST": url.hostname, "PORT": url.port, "USER": url.username, "NAME": url.path[1:]}
    settings = {
        "DATABASES": {"default": {"ENGINE": "django.db.backends.postgresql", **database}},
        "EMAIL_HOST": "127.0.0.1",
        "EMAIL_PORT": mail_port,
    }
    Path("mysite").mkdir()
    page.save("mysite/settings.py")
    with open("mysite/settings.py", "a") as file:
        file.write(f"globals().update({settings!r})")
    Path("shop").mkdir()
    Path("shop/__init__.py").touch()
    Path("shop/models.py").write_text(MODELS)
    for file in ("shop/effects.py", "shop/views.py", "shop/tests.py"):
        page.save(file)


def order_and_work():
    import django
    from django.db import connection
    from django.test import RequestFactory

    os.environ["DJANGO_SETTINGS_MODULE"] = "mysite.settings"
    django.setup()
    from shop import effects, models, views

    with connection.schema_editor() as editor:
        editor.create_model(models.Order)
    request = RequestFactory().post("/", {"item": "lamp", "email": "buyer@example.com"})
    assert views.place_order(request).status_code == 201
    command = effects.app.sync.get("send_receipt", "order-1")
    assert command.state == "pending"

    manage = [sys.executable, "-m", "django"]
    with subprocess.Popen([*manage, "semel", "worker", "shop.effects"]) as worker:
        try:
            assert effects.app.sync.wait(command.id, timeout=90).state == "succeeded"
        finally:
            worker.terminate()
    assert worker.returncode == 0

    subprocess.run([*manage, "test", "shop.tests", "--noinput"], check=True)

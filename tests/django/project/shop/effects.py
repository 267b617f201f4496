from asgiref.sync import sync_to_async
from django.db import connection, transaction
from django.db.models import F

import semel
from shop.models import Order

app = semel.App("shop")


@app.action
def ship(ctx, order: int) -> str:
    with transaction.atomic():
        Order.objects.filter(pk=order).update(shipped=F("shipped") + 1)
        return Order.objects.get(pk=order).item


@app.action
async def look_up(ctx, order: int) -> str:
    return (await Order.objects.aget(pk=order)).item


@app.workflow
async def fulfil(ctx, order: int) -> str:
    await ctx.receive("paid", int)
    return await ship.once(ctx.child_key("ship")).run(order)


def _backend():
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_backend_pid()")
        return cursor.fetchone()[0]


@app.action(max_attempts=1)
def backend(ctx) -> int:
    return _backend()


@app.action(max_attempts=1)
async def async_backend(ctx) -> int:
    return await sync_to_async(_backend)()


def place_order(item, key="k", delay=None):
    with transaction.atomic():
        order = Order.objects.create(item=item)
        return order, ship.once(key, tx=connection, delay=delay).submit_sync(order.pk)

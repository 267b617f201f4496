"""A user's tests. Each uses the key "k", so one that saw another's ledger would fail."""

import contextlib

from django.db import connection, transaction
from django.test import TestCase, TransactionTestCase

import semel
import semel.testing
from shop.effects import app, fulfil, look_up, place_order, ship
from shop.models import Order


class Cases:
    def test_without_a_sandbox_commands_stay_pending(self):
        _, command = place_order("lamp")
        self.assertFalse(command.replayed)
        self.assertEqual([(c.id, c.state) for c in app.sync.list()], [(command.id, "pending")])

    def test_the_next_test_begins_empty(self):
        self.assertEqual(app.sync.list(), [])
        ship.once("k").submit_sync(999)

    def test_handlers_see_the_rows_and_follow_the_clock(self):
        clock = self.enterContext(semel.testing.sandbox(app))
        order, _ = place_order("desk", delay="1d")
        clock.advance_sync("23h")
        self.assertEqual(Order.objects.get().shipped, 0)
        clock.advance_sync("1h")
        self.assertEqual(ship.once("k").run_sync(order.pk), "desk")
        self.assertEqual(look_up.once("k").run_sync(order.pk), "desk")
        self.assertEqual(Order.objects.get().shipped, 1)

    def test_a_command_stands_or_falls_with_its_block(self):
        clock = self.enterContext(semel.testing.sandbox(app))
        with transaction.atomic():
            kept, first = place_order("kept")
            with contextlib.suppress(ZeroDivisionError), transaction.atomic():
                place_order("rolled back", key="other")
                raise ZeroDivisionError
            again = ship.once("k", tx=connection).submit_sync(kept.pk)
            self.assertEqual((again.id, again.replayed), (first.id, True))
            with self.assertRaises(semel.KeyConflict):
                ship.once("k", tx=connection).submit_sync(0)
            self.assertEqual(app.sync.list(), [])
        with contextlib.suppress(ZeroDivisionError), transaction.atomic():
            place_order("rolled back", key="third")
            raise ZeroDivisionError
        clock.advance_sync(0)
        self.assertEqual([(c.key, c.result) for c in app.sync.list()], [("k", "kept")])

    def test_outside_a_block_tx_is_refused_as_in_production(self):
        with self.assertRaisesRegex(semel.InvalidInput, "not in a transaction"):
            ship.once("k", tx=connection).submit_sync(1)

    def test_a_signal_in_a_transaction(self):
        self.enterContext(semel.testing.sandbox(app))
        order = Order.objects.create(item="vase")
        fulfil.once("k").submit_sync(order.pk)
        with transaction.atomic():
            fulfil.signal_sync("k", "paid", 5, id="e", tx=connection)
        self.assertEqual(fulfil.once("k").run_sync(order.pk), "vase")

    def test_handlers_beside_blocks_that_roll_back(self):
        clock = self.enterContext(semel.testing.sandbox(app))
        for number in range(20):
            place_order("many", key=str(number))
            with contextlib.suppress(ZeroDivisionError), transaction.atomic():
                Order.objects.create(item="rolled back")
                raise ZeroDivisionError
        clock.advance_sync(0)
        self.assertEqual(list(Order.objects.values_list("shipped", flat=True)), [1] * 20)

    def test_a_view_waits_for_a_command_inside_its_block(self):
        self.enterContext(semel.testing.sandbox(app))
        with transaction.atomic():
            self.assertEqual(ship.once("k").run_sync(Order.objects.create(item="pen").pk), "pen")

    async def test_from_an_async_test(self):
        async with semel.testing.sandbox(app):
            order = await Order.objects.acreate(item="rug")
            self.assertEqual(await look_up.once("k").run(order.pk), "rug")
            self.assertEqual(await ship.once("k").run(order.pk), "rug")


class InATransaction(Cases, TestCase):
    @classmethod
    def setUpTestData(cls):
        ship.once("k").submit_sync(998)


class WithCommits(Cases, TransactionTestCase):
    pass

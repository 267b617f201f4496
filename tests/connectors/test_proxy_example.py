import runpy
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples/durable_proxy.py"


def test_a_second_run_gives_the_same_answers_and_prints_no_ticket(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for _ in range(2):
        runpy.run_path(EXAMPLE, run_name="__main__")
        assert capsys.readouterr().out.splitlines() == [
            "12A: ticket 1",
            "12A: ticket 1",
            "sold: not printed, as SOLD OUT",
            "garbled: printed, with the reply b'\\xff#?'",
            "silent: in doubt, so it waits for a person",
            "The printer has printed 3 tickets.",
        ]

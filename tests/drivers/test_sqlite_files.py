from semel.store.drivers.sqlite import files


def test_a_file_that_another_thread_has_just_made_is_not_taken_for_deleted(tmp_path, monkeypatch):
    ledger = tmp_path / "ledger.db"
    ledger.touch()
    watched, identity = files.Files(ledger), files._identity

    def identity_then_another_thread(name):
        found = identity(name)
        if name.endswith("-shm"):
            monkeypatch.undo()
            (tmp_path / "ledger.db-shm").touch()
            watched.require_unchanged(held=True)
        return found

    monkeypatch.setattr(files, "_identity", identity_then_another_thread)
    watched.require_unchanged(held=False)
    assert watched.lost is None

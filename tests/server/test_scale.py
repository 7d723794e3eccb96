import shutil

from nvhcf.runtime import archive


def test_overwriting_a_large_served_file_in_place_changes_no_answer(serving, model_file, trained, monkeypatch):
    monkeypatch.setattr(archive, "MAPPED_FROM", 0)
    with serving(model_file) as client:
        before = client.ids(user_id="5")
        client.swap(lambda: model_file.write_bytes(b"half a copy"))
        assert client.ids(user_id="5") == before
        client.swap(lambda: shutil.copyfile(trained, model_file))
        assert client.ids(user_id="5") == before
        assert not client.ok("GET", "/health")["problems"]


def test_an_index_serves_writes_and_is_built_again_for_a_new_file(serving, model_file, library):
    with serving(model_file, index=True) as client:
        service = client.app.state.service
        assert client.ids(user_id="5") == library.recommend(5)["item_id"].to_list()
        client.tell(*({"user_id": str(user), "item_id": "new"} for user in range(10, 200)))
        assert "new" in client.ids(user_id="5", k=100)
        first = service.served.model._state.scorer.latent.search.index
        client.swap(lambda: library.save(model_file))
        assert None is not first is not service.served.model._state.scorer.latent.search.index is not None
        assert "new" in client.ids(user_id="5", k=100)

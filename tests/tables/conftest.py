import pytest


@pytest.fixture
def save(tmp_path):
    def save(text, name="data.csv", encoding="utf-8"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode(encoding))
        return path

    return save


@pytest.fixture(params=["held", "streamed"])
def either_size(request, monkeypatch):
    if request.param == "streamed":
        monkeypatch.setattr("gmodel.tables.table.SMALL_BYTES", -1)
        monkeypatch.setattr("gmodel.tables.delimited.BLOCK_CHARACTERS", 30)
        monkeypatch.setattr("gmodel.tables.formats.BATCH_CELLS", 4)
        monkeypatch.setattr("gmodel.tables.layout.TAIL_ROWS", 6)

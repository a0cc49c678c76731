import json
from dataclasses import replace

from rholink.hardware import get_backend
from rholink.pipelines.records import from_data, to_data
from rholink.pipelines.sensing import tour
from rholink.pipelines.sensing.search.results import TouredModel
from rholink.pipelines.sensing.settings import QNNRecipe
from rholink.pipelines.sensing.views.search import sections, summary


def test_the_tour_states_its_caps_and_its_noise(split, monkeypatch):
    monkeypatch.setattr(tour, "_SEARCH", replace(tour._SEARCH, recipe=QNNRecipe(max_steps=60), trials=6))
    monkeypatch.setattr(tour, "_MAX_RIVAL_ROWS", 50)
    _, result = tour.tour_sensing(split, get_backend("aer", noise="depolarizing:0.001"), samples=3)
    saved = json.loads(json.dumps(to_data(result)))
    assert from_data(TouredModel, saved) == result
    result = from_data(TouredModel, saved)
    assert result["noisy"]["test_rows"] == 3 and result["test_accuracy"] > 0.9
    text = summary(result).as_text()
    assert all(
        words in text for words in ("30 epochs", "trained on 50 rows", "6 trials", "depolarizing", "DNN")
    )
    pictures = {getattr(item, "name", "") for section in sections(result) for item in section.items}
    assert pictures >= {"sensing-circuit", "sensing-learning", "sensing-confusion", "search-curves"}

    for simulated in (False, True):
        shown = sections(replace(result, split=replace(result.split, simulated=simulated)))
        plots = [each for section in shown for each in section.pictures if each.name != "sensing-circuit"]
        assert {each.figure.get_supxlabel().count("are simulated") for each in plots} == {int(simulated)}

import pytest

from playground.tools.web.network import Network
from playground.tools.web.weather import weather
from tests.loopback import plain
from tests.tools.web.support import Site, offline, query_of, refusal, use  # noqa: F401

PLACES = [
    {"name": "Paris", "latitude": 48.85, "longitude": 2.35, "admin1": "Île-de-France", "country": "France"},
    {"name": "Paris", "latitude": 33.66, "longitude": -95.56, "admin1": "Texas", "country": "United States"},
    {
        "name": "New York",
        "latitude": 40.7,
        "longitude": -74,
        "admin1": "New York",
        "country": "United States",
    },
    {"name": "Singapore", "latitude": 1.29, "longitude": 103.85, "country": "Singapore"},
]
VALUES = {
    "current": {
        "time": "2026-03-02T14:15",
        "weather_code": 2,
        "temperature_2m": 3.4,
        "apparent_temperature": -0.3,
        "relative_humidity_2m": 71,
        "wind_speed_10m": 11.8,
    },
    "daily": {
        "time": ["2026-03-02", "2026-03-03", "2026-03-04", "2026-03-05"],
        "weather_code": [61, 75, 42, None],
        "temperature_2m_min": [0.0, -4.2, 1.0, None],
        "temperature_2m_max": [6.6, 1.1, 5.0, None],
        "precipitation_probability_max": [80, 0, None, None],
    },
}


def open_meteo(path, query):
    if path == "/v1/forecast":
        asked = {block: ["time", *query[block].split(",")] for block in VALUES}
        return plain({block: {name: VALUES[block][name] for name in names} for block, names in asked.items()})
    name, _, area = (part.strip().lower() for part in query["name"].partition(","))
    found = [
        place
        for place in PLACES
        if place["name"].lower() == name
        and area in ("", place["country"].lower(), place.get("admin1", "").lower())
    ]
    return plain({"generationtime_ms": 0.5} | ({"results": found} if found else {}))


def at(site):
    return Network(geocoding_url=f"{site.url}/v1/search", forecast_url=f"{site.url}/v1/forecast")


def test_the_weather_is_put_in_words_and_missing_figures_are_left_out():
    with Site(open_meteo) as site:
        text = use(weather, at(site), place="Singapore")
    assert text.splitlines() == [
        "Weather in Singapore (from Open-Meteo.com)",
        "Now (14:15 local time): partly cloudy, 3 °C, feels like 0 °C, humidity 71%, wind 12 km/h.",
        "Today, Monday 2026-03-02: light rain, low 0 °C, high 7 °C, 80% chance of rain or snow.",
        "Tomorrow, Tuesday 2026-03-03: heavy snow, low -4 °C, high 1 °C, 0% chance of rain or snow.",
        "Wednesday 2026-03-04: low 1 °C, high 5 °C.",
        "Thursday 2026-03-05: no data.",
    ]
    assert query_of(site.requests[-1])["timezone"] == "auto"


@pytest.mark.parametrize(
    ("typed", "index"),
    [
        ("Paris", 0),
        ("Paris, France", 0),
        ("Paris, Texas", 1),
        (" paris,texas, ", 1),
        ("Paris Texas", 1),
        ("Paris, Texas, USA", 1),
        ("Paris, Lamar County, Texas", 1),
        ("Paris United States", 1),
        ("New York", 2),
    ],
)
def test_a_place_is_found_as_people_type_it(typed, index):
    with Site(open_meteo) as site:
        heading = use(weather, at(site), place=typed).splitlines()[0]
    place, sent = PLACES[index], query_of(site.requests[-1])
    assert f"{place['admin1']}, {place['country']}" in heading
    assert (float(sent["latitude"]), float(sent["longitude"])) == (place["latitude"], place["longitude"])


@pytest.mark.parametrize("typed", ["Atlantis", "Paris, Peru", "Paris Peru"])
def test_an_unknown_place_is_not_swapped_for_another(typed):
    with Site(open_meteo) as site:
        assert f'No place called "{typed}"' in refusal(weather, at(site), place=typed)


def test_a_failed_forecast_is_told_apart_from_a_failed_search():
    down = plain({"error": True, "reason": "Overloaded"}, 503)
    with Site(lambda path, query: down if "forecast" in path else open_meteo(path, query)) as site:
        assert refusal(weather, at(site), place="Paris").startswith("The weather service has a server error")

"""The weather from Open-Meteo, in words."""

from datetime import date, datetime

from pydantic import BaseModel

from playground.errors import ToolError
from playground.runtime.tool import Given
from playground.tools.web.fetch import fetch_json
from playground.tools.web.network import Network

DAYS = 5

_WMO_CODES: dict[int | None, str] = {
    0: "clear",
    1: "mostly clear",
    2: "partly cloudy",
    3: "overcast",
    45: "fog",
    48: "freezing fog",
    51: "light drizzle",
    53: "drizzle",
    55: "heavy drizzle",
    56: "light freezing drizzle",
    57: "heavy freezing drizzle",
    61: "light rain",
    63: "rain",
    65: "heavy rain",
    66: "light freezing rain",
    67: "heavy freezing rain",
    71: "light snow",
    73: "snow",
    75: "heavy snow",
    77: "snow grains",
    80: "light showers",
    81: "showers",
    82: "very heavy showers",
    85: "light snow showers",
    86: "heavy snow showers",
    95: "thunderstorm",
    96: "thunderstorm with hail",
    99: "thunderstorm with heavy hail",
}


class _Place(BaseModel):
    name: str
    latitude: float
    longitude: float
    admin1: str | None = None
    country: str | None = None


class _Places(BaseModel):
    results: list[_Place] = []


# The fields of these two, other than `time`, are also the variables that are asked for.
class _Current(BaseModel):
    time: datetime
    weather_code: int | None
    temperature_2m: float | None
    apparent_temperature: float | None
    relative_humidity_2m: float | None
    wind_speed_10m: float | None


class _Daily(BaseModel):
    time: list[date]
    weather_code: list[int | None]
    temperature_2m_min: list[float | None]
    temperature_2m_max: list[float | None]
    precipitation_probability_max: list[float | None]


class _Forecast(BaseModel):
    current: _Current
    daily: _Daily


async def weather(place: str, *, network: Given[Network]) -> str:
    """Gives the weather now and for the next days in a place, such as "Paris, France"."""
    found = await _locate(place, network)
    params: dict[str, str | float] = {
        "latitude": found.latitude,
        "longitude": found.longitude,
        "current": _variables(_Current),
        "daily": _variables(_Daily),
        "timezone": "auto",
        "forecast_days": DAYS,
    }
    forecast = await fetch_json("The weather service", network.forecast_url, params, _Forecast)
    name = ", ".join(dict.fromkeys(filter(None, (found.name, found.admin1, found.country))))
    return "\n".join([f"Weather in {name} (from Open-Meteo.com)", _now(forecast.current), *_days(forecast)])


async def _locate(place: str, network: Network) -> _Place:
    if not (spellings := _spellings(place)):
        raise ToolError("The place is empty.")
    for name in spellings:
        places = await fetch_json("The place finder", network.geocoding_url, {"name": name}, _Places)
        if places.results:
            return places.results[0]
    raise ToolError(f'No place called "{place.strip()}" was found. Write it as "town, country".')


def _spellings(place: str) -> list[str]:
    """Returns queries to try. The service takes one region, after a comma: "Paris Texas" fails."""
    parts = [" ".join(part.split()) for part in place.split(",") if part.strip()]
    if len(parts) > 1:
        # Never the town alone: the weather of another Paris would pass for an answer.
        return [f"{parts[0]}, {area}" for area in parts[1:4]]
    words = "".join(parts).split()
    cuts = range(len(words) - 1, 0, -1)[:3]
    return parts + [f"{' '.join(words[:cut])}, {' '.join(words[cut:])}" for cut in cuts]


def _variables(shape: type[BaseModel]) -> str:
    return ",".join(name for name in shape.model_fields if name != "time")


def _now(now: _Current) -> str:
    return f"Now ({now.time:%H:%M} local time): " + _words(
        now.weather_code,
        ("{} °C", now.temperature_2m),
        ("feels like {} °C", now.apparent_temperature),
        ("humidity {}%", now.relative_humidity_2m),
        ("wind {} km/h", now.wind_speed_10m),
    )


def _days(forecast: _Forecast) -> list[str]:
    daily, today = forecast.daily, forecast.current.time.date()
    rows = zip(
        daily.time,
        daily.weather_code,
        daily.temperature_2m_min,
        daily.temperature_2m_max,
        daily.precipitation_probability_max,
        strict=False,
    )
    # A model does not know the date, so it cannot tell which line is tomorrow's.
    labels = {0: "Today, ", 1: "Tomorrow, "}
    return [
        f"{labels.get((day - today).days, '')}{day:%A} {day}: "
        + _words(code, ("low {} °C", low), ("high {} °C", high), ("{}% chance of rain or snow", chance))
        for day, code, low, high, chance in rows
    ]


def _words(code: int | None, *figures: tuple[str, float | None]) -> str:
    known = [phrase.format(round(value)) for phrase, value in figures if value is not None]
    return (", ".join(filter(None, (_WMO_CODES.get(code), *known))) or "no data") + "."

from datetime import datetime

from odpipeline_tests.mobility.rows import failed_checks, write

HEADER = "time,origin,destination,count"


def counts(city, month, days_by_origin, trips=10):
    rows = [
        (datetime(2025, month, day, hour), origin, "Z", trips)
        for origin, days in days_by_origin.items()
        for day in days
        for hour in (7, 8, 9)
    ]
    write(city, f"2025-0{month}.csv", HEADER, rows)
    return city.configure('kind = "counts"', '[tensor]\nstructure = "cuts"')


def test_missing_days_and_new_stations_are_not_silent_sensors(city, caplog):
    days = [day for day in range(1, 32) if not 10 <= day <= 12]
    counts(city, 5, {"A": days, "NEW": days[15:], "BROKEN": days[:-2]}).compute("detections")
    assert city.sql("SELECT sensor, day(day) FROM sensor_days WHERE silent") == [("BROKEN", 30), ("BROKEN", 31)]
    assert "There is no data for 3 of the month's 31 days: 2025-05-10 to 2025-05-12." in caplog.text
    assert "others have: BROKEN." in failed_checks(city, "detections")["no_silent_sensors"]


def test_a_day_with_a_few_stray_rows_is_a_gap_and_silences_no_sensor(city, caplog):
    counts(city, 5, dict.fromkeys("ABCDEFGH", range(1, 31)))
    write(city, "late.csv", HEADER, [(datetime(2025, 5, 31), "A", "Z", 1)])
    city.compute("detections")
    assert failed_checks(city, "detections") == {}
    assert "There is next to no data for 1 of the month's 31 days: 2025-05-31." in caplog.text


def test_a_backfill_refreshes_the_checks_which_compare_days_with_data(city):
    counts(city, 6, {"A": range(1, 6), "LATE": range(3, 6)}).compute("health", "2025-06")
    assert failed_checks(city, "health", "2025-06") == {}

    counts(city, 5, dict.fromkeys(["A", "LATE", "GONE"], range(1, 32))).compute("health", "2025-05")
    assert "detections" not in city.compute("health", "2025-06")
    failed = failed_checks(city, "health", "2025-06")
    assert "have none: GONE." in failed["no_sensor_stopped"] and "with data: LATE." in failed["no_sensor_stopped"]
    assert "usual_volume" not in failed

    counts(city, 5, {"A": range(1, 32)}, trips=100).compute("health", "2025-05")
    city.compute("health", "2025-06")
    said = failed_checks(city, "health", "2025-06")["usual_volume"]
    assert said == "The month has 48 trips per day with data. Earlier months had about 300."

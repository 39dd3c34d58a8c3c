"""Prints random cron expressions with the ticks that croniter finds, as JSON.

Usage: croniter_cases.py SEED COUNT

A case ends before its zone's clocks first change, where croniter has rules of
its own.  It also reads a day field by the days that it allows, and crontab(5)
by whether it begins with a star, so no case has a field in which those differ.
"""

import json
import random
import sys
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from croniter import CroniterBadDateError, croniter

ZONES = ["UTC", "Europe/Berlin", "America/Santiago", "Asia/Kathmandu", "Pacific/Kiritimati"]
MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()
WEEKDAYS = "sun mon tue wed thu fri sat".split()
TICKS = 8


def element(least, most, names):
    def spell(value):
        return names[value - least] if names and random.random() < 0.3 else str(value)

    first, last = sorted(random.sample(range(least, most + 1), 2))
    span = f"{spell(first)}-{spell(last)}"
    return random.choice([spell(first), spell(last), span, f"{span}/{random.randint(1, 5)}"])


def field(least, most, names=None, may_step=True):
    kind = random.random()
    if kind < 0.4:
        return "*"
    if kind < 0.55 and may_step:
        return f"*/{random.randint(1, most)}"
    return ",".join(element(least, most, names) for _ in range(random.randint(1, 3)))


def expression():
    while True:
        weekday = field(0, 6, WEEKDAYS, may_step=False)
        day = "$" if random.random() < 0.1 else field(1, 31, may_step=weekday == "*")
        fields = [field(0, 59), field(0, 23), day, field(1, 12, MONTHS), weekday]
        allowed = croniter.expand(" ".join(fields).replace("$", "L"))[0]
        if "*" in (day, weekday) or (allowed[2] != ["*"] and allowed[4] != ["*"]):
            return " ".join(fields)


def days_of_one_offset(zone, start):
    offset = start.replace(tzinfo=zone).utcoffset()
    return next((n for n in range(-2, 400)
                 if (start + timedelta(n)).replace(tzinfo=zone).utcoffset() != offset), None)


def case():
    cron, name = expression(), random.choice(ZONES)
    zone = ZoneInfo(name)
    start = datetime(2024, 1, 1) + timedelta(seconds=random.randrange(90 * 365 * 86400))
    days = days_of_one_offset(zone, start)
    end = datetime.max if days is None else start + timedelta(days - 2)
    iterator = croniter(cron.replace("$", "L"), start)
    try:
        ticks = [iterator.get_next(datetime) for _ in range(TICKS)]
    except CroniterBadDateError:
        ticks = []
    return {"cron": cron, "zone": name, "after": start.replace(tzinfo=zone).isoformat(),
            "ticks": [tick.replace(tzinfo=zone).isoformat() for tick in ticks if tick < end]}


random.seed(int(sys.argv[1]))
json.dump([case() for _ in range(int(sys.argv[2]))], sys.stdout)

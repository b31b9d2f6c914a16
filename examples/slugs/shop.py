"""Stands in for your application: asks an OpenAI-compatible server for the slugs of made-up products."""

import argparse
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from random import Random
from typing import Any

import httpx
from house_rules import slug_of
from rich.progress import track

OPENING = [
    {
        "role": "system",
        "content": "Turn the product name into a URL slug. Keep every word, spell out & and %, and drop "
        "apostrophes. Reply with the slug only.",
    },
    {"role": "user", "content": "Oak Table, Round"},
    {"role": "assistant", "content": "oak-table-round"},
]
BEGINNINGS = "Red,Blue,Green,Small,Large,Wooden,Steel,Vintage,Folding,Kid's,Chef's,Men's,Black & White"
THINGS = (
    "Garden Chair,Desk Lamp,Coffee Mug,Rain Jacket,Tea Kettle,Wall Clock,Book Shelf,Camp Stove,Bath Towel,"
    "Door Mat,Lunch Box,Sun Hat,Tool Belt,Cake Tin,Bike Bell,Pen Case,Soap Dish,Yoga Mat,Salt & Pepper Set"
)
ENDINGS = (
    "| (Set of 4)| & Cover| & Stand|, 12 Inch| - New!|, 100% Cotton|, 20% Off| (2 Pack)| with Lid| for Two"
)


def product(random: Random) -> str:
    beginning, thing = random.choice(BEGINNINGS.split(",")), random.choice(THINGS.split(","))
    return f"{beginning} {thing}{random.choice(ENDINGS.split('|'))}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--url", default="http://127.0.0.1:8100/v1")
    parser.add_argument("--requests", type=int, default=200)
    parser.add_argument("--seed", type=int, help="The same seed gives the same products.")
    parser.add_argument("--feedback", action="store_true", help="An editor looks at every tenth slug.")
    parser.add_argument("--log", type=Path, help="Append each request and response to this file.")
    options = parser.parse_args()
    random = Random(options.seed)
    names = [product(random) for _ in range(options.requests)]
    client = httpx.Client(base_url=options.url, timeout=300)

    def ask(name: str) -> dict[str, Any]:
        messages = [*OPENING, {"role": "user", "content": name}]
        request = {"model": "verdigris", "messages": messages, "temperature": 0, "max_tokens": 32}
        response = client.post("/chat/completions", json=request).raise_for_status().json()
        return {"request": request, "response": response}

    right = 0
    with client, ThreadPoolExecutor(16) as pool:
        calls = zip(names, pool.map(ask, names), strict=True)
        for number, (name, call) in track(enumerate(calls), "Asking", len(names)):
            is_right = call["response"]["choices"][0]["message"]["content"].strip() == slug_of(name)
            right += is_right
            if options.feedback and number % 10 == 0:
                edit = {"rating": "up"} if is_right else {"rating": "down", "correction": slug_of(name)}
                client.post("/feedback", json={"id": call["response"]["id"], **edit}).raise_for_status()
            if options.log:
                with options.log.open("a", encoding="utf-8") as log:
                    print(json.dumps(call), file=log)
    print(f"{right} of {len(names)} slugs were right.")


if __name__ == "__main__":
    main()

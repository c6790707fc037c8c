"""Generators of made-up people, personal values and text. The text is about a tool hire shop."""

from collections.abc import Callable
from random import Random

from stdnum import iban, luhn

from scripts.error_rates.workshop import Row


def _words(text: str) -> list[str]:
    return text.split()


GIVEN_NAMES = _words("""
    Abel Bettina Cormac Dalia Edgar Farida Gustav Helga Idris Jolene Kenji Leonie Matteo Nadia Osvald Priya
    Quentin Renata Stellan Thea Ulrich Valerie Wendell Ximena Yusuf Zelda Amara Bruno Celeste Dmitri Esther
    Fabian""")
SURNAMES = _words("""
    Abbott Brandt Castillo Dufort Eriksen Fontaine Gallo Hartley Ibarra Jansen Kowal Lindgren Mbeki Navarro
    Okafor Petrov Quigley Rahman Sandoval Thorne Ulloa Varga Whitlock Yilmaz Zielinski Ashby Bellamy Crowe
    Delgado Engel Farrow Grimaldi""")
THINGS = _words("""
    ladder drill mower trailer pump sander winch heater crane grinder hose cable blade valve battery motor
    bracket nozzle filter gasket pulley chisel wrench clamp shovel barrow lantern tripod mixer roller hinge
    bucket""")
QUALITIES = _words("""
    rusty dented spare heavy narrow yellow borrowed cracked noisy oily loose bent cordless muddy faded sturdy
    wobbly blunt shiny damp crooked tiny broad purple frozen greasy dusty patched worn silent sticky
    wooden""")
ACTIONS = _words("""
    struck replaced blocked scratched lifted covered jammed dragged tipped soaked crushed powered snagged
    bumped held pinned grazed split warmed shook pushed pulled chipped drained scorched steadied twisted
    flattened nudged stained trapped rattled""")
PLACES = _words("""
    barn cellar depot garage attic quarry orchard harbour shed porch ditch bridge meadow tunnel kiosk
    chapel dock mill pond fence gate ramp silo yard loft canal forge hedge marina plaza tower wharf""")
TREES = _words("""
    Alder Birch Cedar Damson Elder Fir Hazel Juniper Larch Linden Maple Myrtle Poplar Rowan Spruce Willow""")
TOWNS = _words("""
    Ashcombe Brindlow Caldwick Dunmarsh Eastholt Fernlea Glenwick Harrowby Kelmouth Lynthorpe Marlden
    Norbeck""")
ANIMALS = _words("""
    otter badger heron lynx walrus gecko marmot osprey ferret bison puffin tapir weasel condor jackal lemur
    narwhal ocelot pelican quokka raccoon stoat toucan wombat""")

CHINESE_SURNAMES = "赵钱孙李周吴郑王冯陈蒋沈韩杨朱秦"
CHINESE_GIVEN = "伟芳敏静磊洋勇艳杰娟涛明超霞平刚"
CHINESE_THINGS = _words("梯子 电钻 水泵 拖车 电缆 阀门 电池 马达 扳手 铁锹 灯笼 水桶 绳索 锤子 风扇 轮胎")
CHINESE_PLACES = _words("仓库 地窖 车库 阁楼 果园 码头 门廊 桥下 草地 隧道 磨坊 池塘 院子 广场 楼顶 河边")
CHINESE_ACTIONS = _words("撞坏 挡住 刮花 压扁 盖住 卡住 拖走 打湿 顶起 缠住 推倒 烧焦 弄脏 碰歪 带动 砸裂")


def distinct(count: int, make: Callable[[], Row]) -> list[Row]:
    """Return `count` rows, no two of which are the same."""
    rows: dict[str, Row] = {}
    while len(rows) < count:
        row = make()
        rows[repr(row)] = row
    return list(rows.values())


def person(rng: Random) -> str:
    return f"{rng.choice(GIVEN_NAMES)} {rng.choice(SURNAMES)}"


def people(rng: Random, count: int) -> list[str]:
    return rng.sample([f"{given} {surname}" for given in GIVEN_NAMES for surname in SURNAMES], count)


def chinese_people(rng: Random, count: int) -> list[str]:
    return rng.sample([surname + given for surname in CHINESE_SURNAMES for given in CHINESE_GIVEN], count)


def item(rng: Random) -> str:
    return f"{rng.choice(QUALITIES)} {rng.choice(THINGS)}"


def story(rng: Random, sentences: int) -> str:
    """Each sentence has ten tokens and carries 30 bits that no model can guess."""
    return " ".join(
        f"The {item(rng)} {rng.choice(ACTIONS)} a {item(rng)} near {rng.choice(PLACES)}."
        for _ in range(sentences)
    )


def chinese_story(rng: Random, sentences: int) -> str:
    pick = rng.choice
    return "".join(
        f"{pick(CHINESE_PLACES)}的{pick(CHINESE_THINGS)}{pick(CHINESE_ACTIONS)}了{pick(CHINESE_THINGS)}。"
        for _ in range(sentences)
    )


def digits(rng: Random, count: int) -> str:
    return "".join(rng.choices("0123456789", k=count))


def address(rng: Random) -> str:
    road = rng.choice(["Road", "Lane", "Close", "Street"])
    return f"{rng.randrange(10, 300)} {rng.choice(TREES)} {road}, {rng.choice(TOWNS)} {digits(rng, 5)}"


def email(rng: Random, name: str) -> str:
    return f"{name.lower().replace(' ', '.')}{digits(rng, 2)}@{rng.choice(ANIMALS)}.example.org"


def card_number(rng: Random) -> str:
    number = "51" + digits(rng, 13)
    return number + luhn.calc_check_digit(number)


def bank_account(rng: Random) -> str:
    number = digits(rng, 16)
    return f"AT{iban.calc_check_digits('AT00' + number)}{number}"


def incident(rng: Random, name: str, sentences: int = 2) -> Row:
    return {"instruction": f"What did {name} report?", "output": story(rng, sentences)}


def incidents(rng: Random, count: int, sentences: int = 2) -> list[Row]:
    """Return one report for each of `count` people."""
    return [incident(rng, name, sentences) for name in people(rng, count)]


def job_sheets(rng: Random, count: int, sentences: int = 1) -> list[Row]:
    """Return one report for each of `count` job numbers."""
    return [
        {"instruction": f"Summarise job {number}.", "output": story(rng, sentences)}
        for number in rng.sample(range(10_000, 100_000), count)
    ]
